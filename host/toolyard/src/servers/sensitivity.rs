//! Telling a server's credentials from its other settings, by their names and their looks.

use std::sync::LazyLock;

use regex::Regex;
use url::Url;

const TOKEN_WORDS: [&str; 11] = [
    "token",
    "secret",
    "key",
    "apikey",
    "pat",
    "auth",
    "authorization",
    "bearer",
    "credential",
    "credentials",
    "cookie",
];
const PASSWORD_WORDS: [&str; 7] = [
    "password",
    "passwd",
    "pass",
    "pwd",
    "pgpassword",
    "passphrase",
    "private",
];
/// A name that ends in one of these is about a credential, and is none.
const ABOUT_WORDS: [&str; 14] = [
    "id", "file", "path", "dir", "url", "uri", "host", "name", "type", "mode", "method", "header", "limit", "user",
];
const API_WORDS: [&str; 8] = ["api", "base", "endpoint", "url", "uri", "host", "server", "dsn"];
const TOKEN_STARTS: [&str; 9] = [
    "ghp_",
    "gho_",
    "github_pat_",
    "glpat-",
    "sk-",
    "sk_",
    "xoxb-",
    "xoxp-",
    "ntn_",
];
/// A run of letters and digits this long is taken for a token, whatever its name.
const RANDOM_LENGTH: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Sensitivity {
    Plain,
    /// A credential that is sent as it is, so the host can send it for the program.
    Token,
    /// A credential that the program must hold to use.
    Password,
}

fn words_of(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for character in name.chars() {
        if character.is_uppercase() && spaced.ends_with(char::is_lowercase) {
            spaced.push(' ');
        }
        spaced.push(character);
    }
    spaced
        .to_lowercase()
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(Into::into)
        .collect()
}

/// Whether a value is itself a list of settings with a credential among them, as a header or a JSON object may be.
fn names_one_inside(value: &str) -> bool {
    static SETTING: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"([\w-]+)["']?\s*[:=]\s*["']?([^\s"',;:={}/][^\s"',;:={}]*)"#).expect("it is valid")
    });
    value.contains("Bearer ")
        || SETTING
            .captures_iter(value)
            .any(|found| Sensitivity::of(&found[1], &found[2]) != Sensitivity::Plain)
}

/// Whether a setting with this name says where a server's API is. An argument by itself has no name.
pub(crate) fn names_an_api(name: &str) -> bool {
    let words = words_of(name);
    words.is_empty() || words.iter().any(|word| API_WORDS.contains(&&**word))
}

/// The name of the secret that a variable, a flag or a header becomes.
pub(crate) fn secret_name(name: &str) -> String {
    let name: String = words_of(name)
        .join("_")
        .chars()
        .filter(char::is_ascii)
        .take(60)
        .collect();
    if name.is_empty() { "token".into() } else { name }
}

impl Sensitivity {
    pub fn of(name: &str, value: &str) -> Self {
        let words = words_of(name);
        let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(&&**word));
        let is_about_one = words.last().is_some_and(|last| ABOUT_WORDS.contains(&&**last));
        let is_a_switch =
            ["", "0", "1", "true", "false", "yes", "no", "on", "off", "none"].contains(&&*value.to_lowercase());
        let is_a_path = value.starts_with("~/") || value.starts_with('/') && std::path::Path::new(value).exists();
        let holds_one = |url: Url| {
            url.password().is_some()
                || url
                    .query_pairs()
                    .any(|(key, value)| Self::of(&key, &value) != Self::Plain)
        };
        let is_named = !is_about_one && !is_a_switch && !is_a_path;
        // AWS signs with its key, and a client secret or a whole header is not sent as it is given.
        let is_computed_with = has_any(&["secret"]) && has_any(&["access", "client", "signing"]);
        if Url::parse(value).is_ok_and(|url| url.has_host() && holds_one(url))
            || names_one_inside(value)
            || is_named && (has_any(&PASSWORD_WORDS) || is_computed_with)
        {
            return Self::Password;
        }
        let is_random = value.len() >= RANDOM_LENGTH
            && value.bytes().all(|byte| byte.is_ascii_alphanumeric())
            && value.bytes().any(|byte| byte.is_ascii_digit());
        let looks_like_one =
            is_random || value.len() >= 16 && TOKEN_STARTS.iter().any(|start| value.starts_with(start));
        if is_named && (has_any(&TOKEN_WORDS) || looks_like_one) {
            Self::Token
        } else {
            Self::Plain
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Sensitivity::*;
    use super::*;

    #[test]
    fn credentials_are_told_from_settings() {
        for (name, value, expected) in [
            ("GITHUB_PERSONAL_ACCESS_TOKEN", "abc", Token),
            ("--api-key", "abc", Token),
            ("apiKey", "abc", Token),
            ("GH", "ghp_0123456789abcdef", Token),
            ("PGPASSWORD", "abc", Password),
            ("AWS_SECRET_ACCESS_KEY", "abc", Password),
            ("DATABASE_URL", "postgres://ada:abc@db/app", Password),
            ("API_URL", "https://example.com/?api_key=abc", Password),
            ("HEADERS", r#"{"Authorization": "Bearer abc"}"#, Password),
            ("API_URL", "https://example.com/v1", Plain),
            ("GIT_AUTHOR_NAME", "Ada", Plain),
            ("MAX_TOKENS", "100", Plain),
            ("TOKEN_FILE", "token.txt", Plain),
            ("USE_AUTH", "true", Plain),
            ("ACCOUNT_ID", "0123456789abcdef0123456789abcdef", Plain),
        ] {
            assert_eq!(Sensitivity::of(name, value), expected, "{name}");
        }
    }
}
