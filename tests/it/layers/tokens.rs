//! Rust's text as words and punctuation.

/// Without comments, and with `""` for every string or character.
pub fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    loop {
        text = text.trim_start();
        let Some(first) = text.chars().next() else {
            return tokens;
        };
        let length = if let Some(length) = comment(text) {
            length
        } else if let Some(length) = literal(text) {
            tokens.push("\"\"");
            length
        } else {
            let length = match text.find(|c| !is_letter(c)).unwrap_or(text.len()) {
                0 if text.starts_with("::") => 2,
                0 => first.len_utf8(),
                word => word,
            };
            tokens.push(&text[..length]);
            length
        };
        text = &text[length..];
    }
}

pub fn is_word(token: &str) -> bool {
    token.starts_with(is_letter)
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// The length of the comment that `text` starts with.
fn comment(text: &str) -> Option<usize> {
    if text.starts_with("//") {
        return Some(text.find('\n').unwrap_or(text.len()));
    }
    let mut rest = text.strip_prefix("/*")?;
    while !rest.starts_with("*/") {
        let step = comment(rest).filter(|_| rest.starts_with("/*"));
        rest = &rest[step.or(rest.chars().next().map(char::len_utf8))?..];
    }
    Some(text.len() - rest.len() + 2)
}

/// The length of the string or character that `text` starts with.
fn literal(text: &str) -> Option<usize> {
    let body = text.strip_prefix(['b', 'c']).unwrap_or(text);
    let rest = if let Some(raw) = body.strip_prefix('r') {
        let quoted = raw.trim_start_matches('#');
        let end = format!("\"{}", &raw[..raw.len() - quoted.len()]);
        quoted.strip_prefix('"')?.split_once(&end)?.1
    } else {
        let mut chars = body.chars();
        let quote = chars.next().filter(|c| ['"', '\''].contains(c))?;
        let is_lifetime = !body[1..].starts_with('\\') && chars.clone().nth(1) != Some('\'');
        if quote == '\'' && is_lifetime {
            return None;
        }
        loop {
            match chars.next()? {
                '\\' => drop(chars.next()),
                c if c == quote => break chars.as_str(),
                _ => {}
            }
        }
    };
    Some(text.len() - rest.len())
}
