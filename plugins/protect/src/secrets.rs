//! Recognising keys. No message ever repeats a key that was found.

/// How issuers start their credentials, and how many characters follow at least.
const PREFIXES: [(&str, usize, &str); 16] = [
    ("AKIA", 16, "an AWS access key"),
    ("ASIA", 16, "an AWS access key"),
    ("AIza", 30, "a Google API key"),
    ("sk_live_", 10, "a Stripe key"),
    ("sk_test_", 10, "a Stripe key"),
    ("rk_live_", 10, "a Stripe key"),
    ("whsec_", 16, "a webhook secret"),
    ("ghp_", 20, "a GitHub token"),
    ("gho_", 20, "a GitHub token"),
    ("github_pat_", 20, "a GitHub token"),
    ("glpat-", 16, "a GitLab token"),
    ("xoxb-", 10, "a Slack token"),
    ("xoxp-", 10, "a Slack token"),
    ("npm_", 36, "an npm token"),
    ("sk-", 20, "an API key"),
    ("yard_", 40, "a Toolyard key"),
];

/// Where a PEM private key starts: its header, with key material after it.
pub fn private_key(text: &str) -> Option<usize> {
    let has_material = |rest: &str| {
        rest[..rest.floor_char_boundary(400)]
            .split(|character: char| !character.is_ascii_alphanumeric() && !"+/".contains(character))
            .any(|run| run.len() >= 32)
    };
    ["PRIVATE KEY-----", "PRIVATE KEY BLOCK-----"]
        .iter()
        .flat_map(|header| text.match_indices(header))
        .map(|(start, _)| start)
        .find(|start| has_material(&text[*start..]))
}

/// Some prefixes also start ordinary words, class names and stretches of base64.
fn has_the_shape(prefix: &str, rest: &str) -> bool {
    let is_a_placeholder = ["XXXXXX", "xxxxxx", "YOUR"].iter().any(|sign| rest.contains(sign));
    !is_a_placeholder
        && match prefix {
            "AKIA" | "ASIA" => {
                rest.len() <= 20
                    && rest
                        .bytes()
                        .all(|byte| byte.is_ascii_uppercase() || byte.is_ascii_digit())
            }
            "AIza" => rest.len() <= 40,
            "sk-" | "npm_" => rest.split(['-', '_']).any(|run| run.len() >= 16),
            _ => true,
        }
}

/// Where each credential with a known prefix is, and what it is.
pub fn known_keys(text: &str) -> impl Iterator<Item = (usize, &'static str)> {
    let words = text
        .split(|character: char| !character.is_ascii_alphanumeric() && !"_-".contains(character))
        .filter(|word| word.len() >= 15);
    words.filter_map(move |word| {
        let is_it = |(prefix, length, _): &&(&str, usize, &str)| {
            word.strip_prefix(prefix).is_some_and(|rest| {
                rest.len() >= *length
                    && has_the_shape(prefix, rest)
                    && rest.contains(|character: char| character.is_ascii_digit() || character.is_ascii_uppercase())
            })
        };
        PREFIXES
            .iter()
            .find(is_it)
            .map(|(.., what)| (word.as_ptr() as usize - text.as_ptr() as usize, *what))
    })
}

/// Whether a string given to this name looks like a credential.
pub fn is_named_secret(name: &str, value: &str) -> bool {
    let name = || name.to_lowercase().replace(['_', '-'], "");
    let looks_random = value.len() >= 12
        && !value.contains([' ', '/'])
        && value.contains(|character: char| character.is_ascii_digit())
        && value.contains(char::is_alphabetic);
    looks_random
        && [
            "secret",
            "password",
            "token",
            "apikey",
            "privatekey",
            "accesskey",
            "secretkey",
        ]
        .iter()
        .any(|end| name().ends_with(end))
}
