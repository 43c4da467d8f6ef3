//! The `PATH=VALUE,…` language of helm's `--set` flags.

/// A value that helm reads back as exactly this text.
pub fn escape_text(text: &str) -> String {
    escape(text, &['\\', ',', '{'])
}

/// As [`escape_text`], but `{a,b}` stays a list, as in Argo CD's Helm parameters.
pub fn escape_typed(text: &str) -> String {
    let list = text
        .strip_prefix('{')
        .and_then(|rest| rest.strip_suffix('}'));
    if list.is_some_and(|items| !items.contains('}')) {
        text.to_owned()
    } else {
        escape_text(text)
    }
}

/// A path that cannot end early or start a second setting. Its own `\.` and `[0]` keep their meaning.
pub fn escape_key(path: &str) -> String {
    let mut escaped = String::new();
    let mut chars = path.chars();
    while let Some(c) = chars.next() {
        match c {
            '\\' => escaped.extend([c, chars.next().unwrap_or(c)]),
            '=' | ',' => escaped.extend(['\\', c]),
            _ => escaped.push(c),
        }
    }
    escaped
}

fn escape(text: &str, special: &[char]) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if special.contains(&c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// The pairs of a `--set-file` argument: each path as it was spelled, each value unescaped.
/// `None` if a pair has no `=`.
pub fn split_settings(text: &str) -> Option<Vec<(String, String)>> {
    let mut pairs = Vec::new();
    let (mut key, mut value) = (String::new(), None::<String>);
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c, &mut value) {
            ('\\', None) => key.extend([c, chars.next()?]),
            ('\\', Some(value)) => value.extend(chars.next()),
            ('=', None) => value = Some(String::new()),
            (',', _) => pairs.push((std::mem::take(&mut key), value.take()?)),
            (_, None) => key.push(c),
            (_, Some(value)) => value.push(c),
        }
    }
    if !key.is_empty() {
        pairs.push((key, value?));
    }
    Some(pairs)
}

/// Every file of a `--set-file` argument that [`split_settings`] cannot stand for, above all one
/// with a list, `PATH={FILE,FILE}`. Empty for any other.
pub fn unsplit_files(text: &str) -> Vec<String> {
    let mut files = Vec::new();
    let mut file = None::<String>;
    let (mut in_list, mut has_list) = (false, false);
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match (c, &mut file) {
            ('\\', None) => _ = chars.next(),
            ('\\', Some(file)) => file.extend(chars.next()),
            ('=', None) => {
                in_list = chars.next_if_eq(&'{').is_some();
                has_list |= in_list;
                file = Some(String::new());
            }
            (_, None) => {}
            (',', Some(file)) if in_list => files.push(std::mem::take(file)),
            (',', _) => files.extend(file.take()),
            ('}', _) if in_list => files.extend(file.take()),
            (_, Some(file)) => file.push(c),
        }
    }
    files.extend(file);
    if !has_list && split_settings(text).is_some() {
        files.clear();
    }
    files
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escaped_text_stays_one_setting() {
        let alphabet = ['a', '\\', ',', '=', '{', '}', '.', '\n', 'é'];
        let mut rng = fastrand::Rng::with_seed(2);
        let mut text = || {
            (0..rng.usize(1..8))
                .map(|_| alphabet[rng.usize(..alphabet.len())])
                .collect::<String>()
        };
        for _ in 0..5000 {
            let (key, value) = (escape_key(&text()), text());
            assert_eq!(
                split_settings(&format!("{key}={}", escape_text(&value))),
                Some(vec![(key, value)])
            );
        }
    }

    #[test]
    fn a_list_cannot_carry_a_second_setting() {
        assert_eq!(escape_typed("{a,b}"), "{a,b}");
        assert_eq!(escape_typed("{a},x={b}"), r"\{a}\,x=\{b}");
    }

    #[test]
    fn finds_the_files_in_and_beside_a_list() {
        assert_eq!(unsplit_files(r"k=a,l={b,c\,d},m=e"), ["a", "b", "c,d", "e"]);
        assert_eq!(unsplit_files(r"k=a,\"), ["a"]);
        assert!(unsplit_files(r"k=a,l=\{b}").is_empty());
    }
}
