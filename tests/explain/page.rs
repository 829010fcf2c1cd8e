//! `timeline -o html` in a real Chromium. `BOATSWAIN_SCREENSHOTS` may name a folder for pictures of it.

use serde_json::json;

use super::{
    browser::Browser,
    rig::{fixture, offline, write},
};

/// The least contrast of any text with what is behind it, by WCAG's formula.
const CONTRAST: &str = r"{
    const channels = (colour) => colour.match(/[\d.]+/g).map(Number);
    const light = (colour) => channels(colour).slice(0, 3).map((c) => c / 255)
        .map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4))
        .reduce((sum, c, at) => sum + c * [0.2126, 0.7152, 0.0722][at], 0.05);
    const behind = (it) => ((colour) => (channels(colour)[3] < 1 ? behind(it.parentElement) : colour))(getComputedStyle(it).backgroundColor);
    const texts = [...document.querySelectorAll('body *')].filter((it) => it.checkVisibility() && it.firstChild?.nodeValue?.trim());
    const ratios = texts.map((it) => light(getComputedStyle(it).color) / light(behind(it)));
    [Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio))), light(behind(document.body))]
}";

fn open(listing: String) -> Option<(Browser, tempfile::TempDir)> {
    let folder = tempfile::tempdir().unwrap();
    let page = write(folder.path(), "page.html", offline(&["timeline", "-", "-o", "html"], listing).stdout);
    Some((Browser::open(&page)?, folder))
}

#[test]
fn the_page_has_lanes_and_incidents_and_filters_and_details_in_light_and_dark() {
    let Some((mut browser, _folder)) = open(std::fs::read_to_string(fixture("events.txt")).unwrap()) else {
        return;
    };
    let dots = "#lanes button.dot";
    assert_eq!([browser.count("#lanes .lane"), browser.count(dots), browser.count(".incident")], [9, 31, 3]);

    browser.click("#lanes .dot.warning");
    assert!(
        browser.evaluate("detail.textContent").as_str().unwrap().contains(r#"secret "shop-tls" not found"#)
    );
    browser.evaluate("scrollTo(0, 0)");
    for (scheme, is_bright) in [("light", true), ("dark", false)] {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({ "features": [{ "name": "prefers-color-scheme", "value": scheme }] }),
        );
        let [contrast, brightness]: [f64; 2] = serde_json::from_value(browser.evaluate(CONTRAST)).unwrap();
        assert!(contrast >= 4.5 && (brightness > 0.5) == is_bright, "{scheme}: {contrast}, {brightness}");
        if let Some(folder) = std::env::var_os("BOATSWAIN_SCREENSHOTS") {
            write(folder.as_ref(), &format!("timeline-{scheme}.png"), browser.screenshot());
        }
    }

    browser.click(".incident.open");
    assert_eq!(browser.count("#lanes .lane"), 1);
    browser.click(".incident.open");
    browser.click("#warnings");
    assert_eq!(browser.count(dots), 8);
    browser.click("#filter");
    browser.call("Input.insertText", json!({ "text": "failedmount" }));
    assert_eq!([browser.count(dots), browser.count("#lanes .lane")], [2, 2]);

    let heard = |method: &str| browser.news.iter().filter(|news| news["method"] == method).count();
    assert_eq!(
        [heard("Network.requestWillBeSent"), heard("Runtime.exceptionThrown"), heard("Log.entryAdded")],
        [1, 0, 0],
        "{:#?}",
        browser.news
    );
}

#[test]
fn an_events_text_never_becomes_markup() {
    let message = r#"</script><img src=x onerror="document.title='taken'"><!-- password=swordfish"#;
    let Some((mut browser, _folder)) = open(format!(
        "5m Warning <b>Odd</b> pod/a {message}\n5m Warning Odd pod/a {message}\n<i>unread</i>\n"
    )) else {
        return;
    };
    browser.click("#lanes .dot.warning");
    let detail = browser.evaluate("detail.textContent");
    assert!(
        detail.as_str().unwrap().contains("</script><img src=x") && !detail.to_string().contains("swordfish"),
        "{detail}"
    );
    assert_eq!(browser.evaluate("document.querySelectorAll('img, b').length"), 0);
}
