//! Comparing URLs, and showing them without credentials.

use percent_encoding::percent_decode_str;
use url::Url;

/// The URL without the parts that may hold a credential.
pub fn public(url: &Url) -> Url {
    let mut url = without_user(url);
    url.set_query(None);
    url
}

pub(super) fn without_user(url: &Url) -> Url {
    let mut url = url.clone();
    // These fail only for URLs that cannot have a user.
    let _ = (url.set_password(None), url.set_username(""));
    url
}

/// `HOST[:PORT]`.
pub fn authority(url: &Url) -> &str {
    &url[url::Position::BeforeHost..url::Position::AfterPort]
}

pub fn same_origin(one: &Url, other: &Url) -> bool {
    one.scheme() == other.scheme() && authority(one) == authority(other)
}

/// Whether `url` is `prefix` or lies below it, on a path boundary.
pub fn is_below(url: &Url, prefix: &Url) -> bool {
    let above = prefix.path().trim_end_matches('/');
    let Some(rest) = url.path().strip_prefix(above) else {
        return false;
    };
    // Servers differ on whether `..%2f` and `..;` climb.
    let decoded = percent_decode_str(rest).decode_utf8_lossy();
    let climbs = decoded
        .split(['/', '\\'])
        .any(|part| part.starts_with(".."));
    same_origin(url, prefix) && (rest.is_empty() || rest.starts_with('/')) && !climbs
}
