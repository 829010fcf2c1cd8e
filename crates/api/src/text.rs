//! Makes text from hosts, servers and users safe to show.

/// `text` on one line, without control or direction-changing characters, cut to `limit` characters.
pub fn one_line(text: &str, limit: usize) -> String {
    let words: Vec<&str> =
        text.split(is_unprintable).map(str::trim).filter(|word| !word.is_empty()).collect();
    let line = words.join(" ");
    if line.chars().count() <= limit {
        return line;
    }
    line.chars().take(limit.saturating_sub(1)).chain(['…']).collect()
}

/// An error and each of its causes, outermost first.
pub fn error_chain(error: &(dyn std::error::Error + 'static)) -> String {
    let mut text = String::new();
    for cause in std::iter::successors(Some(error), |cause| cause.source()) {
        if let Some(status) = cause.downcast_ref::<Box<kube::core::Status>>() {
            append_cause(&mut text, if status.message.is_empty() { &status.reason } else { &status.message });
            break;
        }
        // kube prints a refusal with its debug form appended. The server's sentence, its cause, says it all.
        let message = cause.to_string();
        append_cause(
            &mut text,
            message.split("ApiError: ").next().unwrap_or_default().trim_end_matches(": "),
        );
    }
    text
}

fn append_cause(text: &mut String, cause: &str) {
    // Some libraries repeat their source in their own message.
    if text.contains(cause) {
        return;
    }
    if !text.is_empty() {
        text.push_str(": ");
    }
    text.push_str(cause);
}

fn is_unprintable(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn terminal_codes_and_line_breaks_become_spaces() {
        assert_eq!(one_line("a\x1b[2Jb\r\n c\u{202e}d\u{9b}", 80), "a [2Jb c d");
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        assert_eq!(one_line("ééééé", 4), "ééé…");
    }

    #[test]
    fn a_refusal_reads_as_the_servers_sentence() {
        let status = kube::core::Status::failure("nodes is forbidden", "Forbidden");
        let error = kube::runtime::watcher::Error::InitialListFailed(kube::Error::Api(status.boxed()));
        assert_eq!(error_chain(&error), "failed to perform initial object list: nodes is forbidden");
    }
}
