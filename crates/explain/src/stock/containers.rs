//! What is wrong with a pod's containers: their images, their settings, and their crashes.

use boatswain_api::Reason;
use boatswain_manifests::json::Lookup;
use serde_json::Value;

use super::{kubectl, lacking, look_at, openshift, pods::Case, told, word};
use crate::{
    causes::Link,
    event::Event,
    logs::Digest,
    phrases::{PullFailure, missing_object},
};

const PULL_FAILURES: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "InvalidImageName",
    "ErrImageNeverPull",
    "RegistryUnavailable",
    "ImageInspectError",
    "SignatureValidationFailed",
];

pub(super) fn statuses(pod: &Value) -> Vec<&Value> {
    pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses")).collect()
}

pub(super) fn fault(case: &Case<'_>) -> Option<Link> {
    statuses(case.detail)
        .into_iter()
        .filter(|status| status.get("ready") != Some(&Value::Bool(true)))
        .find_map(|status| match status.text("/state/waiting/reason") {
            reason if PULL_FAILURES.contains(&reason) => Some(pull(case, status)),
            "CrashLoopBackOff" => {
                Some(crash(case, status, status.pointer("/lastState/terminated").unwrap_or(&Value::Null)))
            }
            "" => ending(case, status).map(|ending| crash(case, status, ending)),
            "ContainerCreating" | "PodInitializing" => None,
            _ => Some(creation(case, status)),
        })
}

/// How a container that is not waiting has ended, if that is a fault. One restart is none.
fn ending<'a>(case: &Case<'_>, status: &'a Value) -> Option<&'a Value> {
    let restarts = status.number("/restartCount").unwrap_or(0);
    if let Some(ending) = status.pointer("/state/terminated") {
        let has_failed = ending.number("/exitCode") != Some(0);
        let is_init = case.detail.items("/status/initContainerStatuses").contains(status);
        return (has_failed && case.pod.is_over || restarts > 0 && (has_failed || !is_init))
            .then_some(ending);
    }
    let earlier = status.pointer("/lastState/terminated")?;
    (restarts > 1 && case.index.is_within(earlier.text("/finishedAt"), jiff::SignedDuration::from_mins(6)))
        .then_some(earlier)
}

fn spec<'a>(case: &'a Case<'_>, status: &Value) -> &'a Value {
    let mut all =
        case.detail.items("/spec/containers").iter().chain(case.detail.items("/spec/initContainers"));
    all.find(|container| container.text("/name") == status.text("/name")).unwrap_or(&Value::Null)
}

fn pull(case: &Case<'_>, status: &Value) -> Link {
    let image =
        Some(spec(case, status).text("/image")).filter(|it| !it.is_empty()).unwrap_or(status.text("/image"));
    // While the kubelet backs off, only its last event may have the registry's answer.
    let events =
        case.warnings.iter().filter(|event| event.reason != "BackOff" && event.message.contains(image));
    let answers =
        [status.text("/state/waiting/message")].into_iter().chain(events.map(|event| &*event.message));
    let mut answers = answers.chain([status.text("/state/waiting/reason")]);
    let classed =
        answers.clone().find_map(|answer| Some((PullFailure::of(&answer.replace(image, ""))?, answer)));
    let Some((failure, answer)) = classed else {
        let link = case.shared(
            Reason::ImagePullFailed,
            format!("The image {image} cannot be pulled"),
            look_at(case.name),
        );
        return link
            .like(image)
            .with_evidence(answers.find(|it| !it.is_empty()).map(|it| format!("Kubelet: {it}")));
    };
    let ([_, cause, remedy], container) = (failure.told(), word(status.text("/name")));
    let is_registrys =
        matches!(failure, PullFailure::Unreachable | PullFailure::Untrusted | PullFailure::Throttled);
    let command = match is_registrys {
        true => format!("`{}` shows each attempt.", kubectl("describe", case.name)),
        false => format!("To name another: `{} {container}=IMAGE`.", kubectl("set image", &case.family)),
    };
    let likeness = if is_registrys { image.split('/').next().unwrap_or(image) } else { image };
    case.shared(
        Reason::ImagePullFailed,
        format!("The image {image} cannot be pulled. {cause}"),
        format!("{remedy} {command}"),
    )
    .like(format!("{failure:?} {likeness}"))
    .with_evidence([format!("Kubelet: {answer}")])
}

fn creation(case: &Case<'_>, status: &Value) -> Link {
    let cause = status.pointer("/state/waiting").map_or("", told);
    if let Some(missing) = missing_object(cause, case.namespace()) {
        return lacking(case.name, missing).with_evidence([format!("Kubelet: {cause}")]);
    }
    let message = format!("The container {} cannot be started: {cause}", status.text("/name"));
    case.shared(
        Reason::ContainerNotCreated,
        message,
        format!("Correct that, or what it names: `{}`.", kubectl("edit", &case.family)),
    )
}

fn crash(case: &Case<'_>, status: &Value, ending: &Value) -> Link {
    let (container, edit) = (status.text("/name"), kubectl("edit", &case.family));
    let restarts =
        status.number("/restartCount").filter(|count| *count > 0).map(|count| format!("Restarts: {count}."));
    match ending.text("/reason") {
        "OOMKilled" => {
            let limit = Some(spec(case, status).text("/resources/limits/memory")).filter(|it| !it.is_empty());
            let remedy = match limit {
                Some(_) => format!(
                    "Raise the limit: `{} -c {} --limits=memory=SIZE`.",
                    kubectl("set resources", &case.family),
                    word(container)
                ),
                None => format!("Give Node/{} more memory, or move other pods away.", case.pod.node),
            };
            let limit = limit.map_or("its Node's memory".to_owned(), |limit| format!("its limit of {limit}"));
            let message = format!("The container {container} is killed for exceeding {limit}");
            return case.shared(Reason::OutOfMemory, message, remedy).with_evidence(restarts);
        }
        "StartError" | "ContainerCannotRun" => {
            let message = format!("The container {container} cannot be started: {}", told(ending));
            return case.shared(
                Reason::ContainerNotCreated,
                message,
                format!("Correct its command or its image: `{edit}`."),
            );
        }
        _ => {}
    }
    // With FallbackToLogsOnError, the status holds the end of the log.
    let mut last_words = Digest::default();
    last_words.read(&mut ending.text("/message").as_bytes());
    let log = case
        .index
        .snapshot
        .logs
        .get(case.name, container)
        .filter(|log| log.panic.is_some() || !log.evidence().is_empty());
    let (panic, log) =
        (log.and_then(Digest::panic).or_else(|| last_words.panic()), log.unwrap_or(&last_words));
    let previous = if case.pod.is_over { "" } else { " --previous" };
    let read = format!("{} -c {}{previous}", kubectl("logs", case.name), word(container));
    let code = ending.number("/exitCode").map_or("an unknown status".to_owned(), |code| code.to_string());

    let is_fatal = |event: &&&Event| event.reason == "Unhealthy" && !event.message.starts_with("Readiness");
    let was_stopped = panic.is_none() && ["0", "2", "137", "143"].contains(&&*code);
    if let Some(probe) = case.warnings.iter().find(is_fatal).filter(|_| was_stopped) {
        let message = format!("The kubelet keeps restarting the container {container}. {}", probe.message);
        let link = case.shared(
            Reason::ProbeFailing,
            message,
            format!("See why it does not answer, with `{read}`, or correct the probe."),
        );
        return link.with_evidence(log.errors().into_iter().chain(restarts));
    }
    let (reason, verb) = if case.pod.is_over {
        (Reason::PodFailed, "has failed")
    } else {
        (Reason::CrashLooping, "keeps crashing")
    };
    let message = match &panic {
        Some(panic) => format!("The container {container} {verb}: {panic}"),
        None => format!("The container {container} {verb}, with exit status {code}"),
    };
    let way_back = match case.family.kind.as_str() {
        _ if case.family == openshift::version_operator() => format!(" {}", openshift::REPLACE_OPERATOR),
        "Deployment" | "DaemonSet" | "StatefulSet" => {
            format!(" If a change began it, run `{}`.", kubectl("rollout undo", &case.family))
        }
        _ => String::new(),
    };
    let link = case.shared(reason, message, format!("Read `{read}`.{way_back}"));
    link.like(format!("{} {container} {panic:?}", case.family))
        .with_evidence(log.evidence().into_iter().chain(restarts))
}
