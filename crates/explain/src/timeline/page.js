"use strict";
const data = JSON.parse(document.getElementById("data").textContent);
const byId = (id) => document.getElementById(id);
const lanes = new Map();
let chosenIncident = null;

function add(parent, tag, className, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text;
  return element;
}

// Each moment gets room by how much happened in it, and its events keep their order within that.
function placeEvents() {
  const moments = [];
  for (const event of data.events) {
    if (moments.at(-1)?.when !== event.when) moments.push({ when: event.when, events: [] });
    moments.at(-1).events.push(event);
  }
  const room = (moment) => 2 + moment.events.length;
  const total = moments.reduce((sum, moment) => sum + room(moment), 2);
  let used = 2;
  for (const moment of moments) {
    moment.left = (100 * used) / total;
    moment.events.forEach((event, index) => (event.left = (100 * (used + 1.5 + index)) / total));
    used += room(moment);
  }
  return moments;
}

function drawAxis(moments) {
  const track = document.querySelector("#axis .track");
  track.replaceChildren();
  let taken = -Infinity;
  for (const moment of moments) {
    const start = (moment.left * track.clientWidth) / 100;
    if (start < taken) continue;
    const tick = add(track, "span", "tick", moment.when.replace(/^\d{4}-(.*)T(.*)Z$/, "$1 $2"));
    tick.style.left = `${moment.left}%`;
    taken = start + tick.offsetWidth + 2;
    if (taken > track.clientWidth + 24) tick.remove();
  }
}

function drawLanes() {
  for (const event of data.events) {
    if (!lanes.has(event.object)) lanes.set(event.object, { object: event.object, parent: event.parent, children: [], events: [] });
    lanes.get(event.object).events.push(event);
  }
  lanes.forEach((lane) => lanes.get(lane.parent)?.children.push(lane));
  const draw = (lane, depth) => {
    if (lane.row) return;
    lane.row = add(byId("lanes"), "div", "lane");
    const label = add(lane.row, "div", "label");
    const [kind, ...name] = lane.object.split("/");
    label.title = lane.object;
    label.style.paddingLeft = `${12 * depth}px`;
    add(label, "span", "kind", `${kind === "ClusterServiceVersion" ? "CSV" : kind} `);
    add(label, "span", "", name.join("/") || "(not named)");
    lane.track = add(lane.row, "div", "track");
    lane.events.forEach((event) => drawEvent(lane, event));
    lane.children.forEach((child) => draw(child, depth + 1));
  };
  lanes.forEach((lane) => lanes.has(lane.parent) || draw(lane, 0));
  // Those that name each other as parents have no root.
  lanes.forEach((lane) => draw(lane, 0));
}

function drawEvent(lane, event) {
  event.dot = add(lane.track, "button", event.isWarning ? "dot warning" : "dot");
  event.dot.style.left = `${event.left}%`;
  event.dot.title = `${event.when} ${event.reason}`;
  event.dot.onclick = () => showDetail(event);
  event.words = `${event.object} ${event.reason} ${event.message}`.toLowerCase();
  event.incidents = [];
}

function drawIncident(incident) {
  const tone = incident.recovered ? "recovered" : "open";
  incident.card = add(byId("incidents"), "button", `incident ${tone}`);
  add(incident.card, "strong", "", `${incident.number}. ${incident.title}`);
  add(incident.card, "span", "outcome", `${incident.recovered ? "Recovered" : "No recovery shown"} · ${incident.span}`);
  add(incident.card, "span", "cause", incident.cause).title = incident.cause;
  incident.card.onclick = () => {
    chosenIncident = chosenIncident === incident ? null : incident;
    filter();
  };
  incident.recoveries.forEach((position) => data.events[position].dot.classList.add("relief"));
  const reaches = new Map();
  for (const position of [...incident.events, ...incident.recoveries]) {
    const event = data.events[position];
    const [from, to] = reaches.get(event.object) ?? [event.left, event.left];
    reaches.set(event.object, [Math.min(from, event.left), Math.max(to, event.left)]);
    event.incidents.push(incident);
  }
  for (const [object, [from, to]] of reaches) {
    const band = add(lanes.get(object).track, "span", `band ${tone}`, incident.number);
    band.style.left = `${from}%`;
    band.style.width = `calc(${to - from}% + 32px)`;
    band.parentNode.prepend(band);
  }
}

function showDetail(event) {
  document.querySelector(".chosen")?.classList.remove("chosen");
  event.dot.classList.add("chosen");
  const detail = byId("detail");
  detail.replaceChildren();
  add(detail, "strong", "", `${event.type} ${event.reason}`);
  const facts = [event.object, event.when, event.count > 1 && `${event.count} times`, event.source && `from ${event.source}`];
  facts.push(...event.incidents.map((incident) => `incident ${incident.number}`));
  add(detail, "span", "", facts.filter(Boolean).map((fact) => ` · ${fact}`).join(""));
  add(detail, "code", "", event.message);
}

function filter() {
  const words = byId("filter").value.toLowerCase().split(/\s+/);
  const isShown = (event) =>
    words.every((word) => event.words.includes(word)) &&
    (event.isWarning || !byId("warnings").checked) &&
    (!chosenIncident || event.incidents.includes(chosenIncident));
  data.events.forEach((event) => (event.dot.hidden = !isShown(event)));
  lanes.forEach((lane) => (lane.row.hidden = lane.events.every((event) => event.dot.hidden)));
  data.incidents.forEach((incident) => incident.card.setAttribute("aria-pressed", incident === chosenIncident));
  byId("shown").textContent = `${data.events.filter((event) => !event.dot.hidden).length} of ${data.events.length} events`;
}

byId("summary").textContent = data.summary;
const moments = placeEvents();
drawLanes();
data.incidents.forEach(drawIncident);
drawAxis(moments);
filter();
byId("filter").oninput = byId("warnings").onchange = filter;
window.onresize = () => drawAxis(moments);
byId("unread").hidden = data.unreadCount === 0;
document.querySelector("#unread summary").textContent = `Lines that could not be read: ${data.unreadCount}`;
document.querySelector("#unread pre").textContent = data.unread.join("\n");
