//! git's settings, given through variables so that no file or argument holds a credential.

use std::collections::BTreeMap;

const COUNT: &str = "GIT_CONFIG_COUNT";

/// Adds a setting after those that `variables` hold already.
pub fn add(variables: &mut BTreeMap<String, String>, key: String, value: String) {
    let place = variables.get(COUNT).and_then(|count| count.parse().ok());
    let place: usize = place.unwrap_or(0);
    variables.extend([
        (format!("GIT_CONFIG_KEY_{place}"), key),
        (format!("GIT_CONFIG_VALUE_{place}"), value),
        (COUNT.into(), (place + 1).to_string()),
    ]);
}

/// Adds a login for `url`. `suffix` tells its two variables from those of other logins.
pub fn add_login(
    variables: &mut BTreeMap<String, String>,
    url: &str,
    suffix: &str,
    (username, password): (String, String),
) {
    let names = ["TIPHYS_GIT_USERNAME", "TIPHYS_GIT_PASSWORD"];
    let [user, secret] = names.map(|name| format!("{name}{suffix}"));
    let helper =
        format!(r#"!f() {{ printf 'username=%s\npassword=%s\n' "${user}" "${secret}"; }}; f"#);
    variables.extend([(user, username), (secret, password)]);
    add(variables, format!("credential.{url}.helper"), helper);
}
