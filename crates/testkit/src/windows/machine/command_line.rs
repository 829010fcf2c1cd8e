//! Windows passes a program one string. These are the rules by which it is put together and taken apart.

/// Splits as the C runtime does: backslashes are plain, except before a double quote.
pub(super) fn split(line: &str) -> Vec<String> {
    let (mut words, mut word, mut quoted) = (Vec::new(), None::<String>, false);
    let mut letters = line.chars().peekable();
    while let Some(letter) = letters.next() {
        match letter {
            ' ' | '\t' if !quoted => words.extend(word.take()),
            '"' if quoted && letters.next_if_eq(&'"').is_some() => word.get_or_insert_default().push('"'),
            '"' => {
                word.get_or_insert_default();
                quoted = !quoted;
            }
            '\\' => {
                let count = 1 + std::iter::from_fn(|| letters.next_if_eq(&'\\')).count();
                let before_quote = letters.peek() == Some(&'"');
                let word = word.get_or_insert_default();
                word.push_str(&r"\".repeat(if before_quote { count / 2 } else { count }));
                if before_quote && count % 2 == 1 {
                    word.extend(letters.next());
                }
            }
            _ => word.get_or_insert_default().push(letter),
        }
    }
    words.extend(word);
    words
}

/// What a program receives when Windows PowerShell 5.1 calls it with `arguments`. That version drops
/// empty arguments, and wraps others in quotes without escaping anything in them.
pub(super) fn through_powershell(arguments: &[String]) -> Vec<String> {
    let wrap = |argument: &String| {
        let bare_space = argument.split('"').step_by(2).any(|part| part.contains(char::is_whitespace));
        if bare_space { format!("\"{argument}\"") } else { argument.clone() }
    };
    split(&arguments.iter().map(wrap).collect::<Vec<_>>().join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_trailing_backslash_escapes_the_closing_quote() {
        assert_eq!(split(r#"a\b "c d" "" e\\"f g""#), [r"a\b", "c d", "", r"e\f g"]);
        assert_eq!(split(r#""C:\a b\" next"#), [r#"C:\a b" next"#]);
    }

    #[test]
    fn powershell_loses_empty_arguments_and_bare_quotes() {
        let pass = |argument: &str| through_powershell(&[argument.to_owned()]);
        assert!(pass("").is_empty());
        assert_eq!(pass(r#""C:\a b\x.exe" -y"#), [r"C:\a", r"b\x.exe -y"]);
        assert_eq!(pass(r#"\"C:\a b\x.exe\" -y"#), [r#""C:\a b\x.exe" -y"#]);
    }
}
