//! Reading the URLs of repositories and charts.

use percent_encoding::percent_decode_str;
use url::Url;

use super::Error;
use crate::net::urls::{public, same_origin};

/// Reads an `http(s)://` or `oci://` URL.
pub(super) fn parse(text: &str) -> Result<Url, Error> {
    let text = text.trim();
    let malformed = || {
        // Whatever comes before an `@` or after a `?` may be a credential.
        let safe = text.rsplit('@').next().unwrap_or_default();
        let safe = safe.split('?').next().unwrap_or_default();
        Error::invalid(
            safe,
            "is not a valid URL; write https://HOST/PATH or oci://HOST/PATH",
        )
    };
    let mut url = Url::parse(text).map_err(|_| malformed())?;
    match url.scheme() {
        "http" | "https" => {}
        "oci" => {
            // Host names are normalised only for schemes that the URL standard knows.
            let host = url::Host::parse(url.host_str().unwrap_or_default());
            let host = host.map_err(|_| malformed())?.to_string();
            url.set_host(Some(&host)).map_err(|_| malformed())?;
        }
        other if other != "file" && text.contains("://") => {
            return Err(Error::ForeignScheme(other.into()));
        }
        _ => return Err(malformed()),
    }
    url.set_fragment(None);
    Ok(url)
}

/// The user and password written into the URL.
pub(super) fn user(url: &Url) -> Option<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    (!url.username().is_empty() || url.password().is_some())
        .then(|| (decode(url.username()), decode(url.password().unwrap_or(""))))
}

/// A file of the repository at `base`. As in helm, a relative one inherits the query.
pub(super) fn join(base: &Url, reference: &str) -> Result<Url, Error> {
    if Url::parse(reference).is_ok() {
        return parse(reference);
    }
    let mut directory = base.clone();
    directory.set_path(&format!("{}/", base.path().trim_end_matches('/')));
    let mut url = directory
        .join(reference)
        .map_err(|_| Error::invalid(public(base), "its index holds a malformed URL"))?;
    if same_origin(&url, base) {
        url.set_query(base.query());
    }
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::urls::is_below;

    #[test]
    fn prefixes_end_on_path_boundaries() {
        let below = |url, prefix| is_below(&parse(url).unwrap(), &parse(prefix).unwrap());
        assert!(below("https://H:443/team/a.tgz", "https://h/team/"));
        assert!(below("oci://Reg:5000/a", "oci://reg:5000"));
        for outside in [
            "https://h/team-b/a",
            "https://h/team/../b",
            "https://h/team/%2e%2e/b",
            "https://h/team/..%2Fb",
            "https://h/team/..;/b",
            "https://h:8443/team",
            "http://h/team",
            "https://h.example.com/team",
            "https://h@other/team",
        ] {
            assert!(!below(outside, "https://h/team"), "{outside}");
        }
    }

    #[test]
    fn no_credential_is_shown() {
        let url = parse("https://me:hunter%402@h/x?sig=hunter").unwrap();
        assert_eq!(public(&url).as_str(), "https://h/x");
        assert_eq!(user(&url), Some(("me".into(), "hunter@2".into())));
        for bad in [
            "https://me:hunter/2@h",
            "me:hunter@h/x",
            "https://h:x?hunter",
        ] {
            let error = parse(bad).unwrap_err().to_string();
            assert!(!error.contains("hunter"), "{error}");
        }
    }

    #[test]
    fn relative_files_inherit_the_query() {
        let base = parse("https://h/a?t=1").unwrap();
        let joined = |file| join(&base, file).unwrap().to_string();
        assert_eq!(joined("c.tgz"), "https://h/a/c.tgz?t=1");
        assert_eq!(joined("https://o/c.tgz"), "https://o/c.tgz");
        assert_eq!(joined("//o/c.tgz"), "https://o/c.tgz");
    }
}
