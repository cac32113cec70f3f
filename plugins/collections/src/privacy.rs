//! Which tables and columns hold credentials, judged by their names.

use heck::ToSnakeCase;

use crate::kind::Kind;

/// Auth tables under any prefix, in the singular.
const ALWAYS: [&str; 16] = [
    "user",
    "passkey",
    "apikey",
    "authenticator",
    "password",
    "secret",
    "twofactor",
    "token",
    "credential",
    "verification",
    "passwordreset",
    "usermeta",
    "userlogin",
    "userclaim",
    "recoverycode",
    "mfafactor",
];
/// Auth tables alone or under a framework's prefix, but not as in `bank_accounts` or `yoga_sessions`.
const AMBIGUOUS: [&str; 3] = ["session", "account", "identity"];
const PREFIXES: [&str; 36] = [
    "auth",
    "oauth",
    "oauth2",
    "nextauth",
    "betterauth",
    "social",
    "socialaccount",
    "user",
    "users",
    "admin",
    "login",
    "app",
    "web",
    "http",
    "api",
    "access",
    "refresh",
    "personal",
    "verification",
    "django",
    "wp",
    "aspnet",
    "asp",
    "net",
    "ci",
    "spring",
    "directus",
    "strapi",
    "sys",
    "knex",
    "cms",
    "express",
    "laravel",
    "flask",
    "rails",
    "tbl",
];
const COPY_WORDS: [&str; 8] = ["table", "tbl", "backup", "bak", "old", "copy", "archive", "tmp"];
const SECRET_WORDS: [&str; 11] = [
    "pwd",
    "pass",
    "salt",
    "otp",
    "totp",
    "hotp",
    "mfa",
    "jwt",
    "credential",
    "credentials",
    "secrets",
];
const SECRET_PARTS: [&str; 4] = ["password", "passwd", "passphrase", "passcode"];
pub const SECRET_PAIRS: [(&str, &str); 13] = [
    ("api", "key"),
    ("private", "key"),
    ("access", "key"),
    ("session", "key"),
    ("activation", "key"),
    ("signing", "key"),
    ("encryption", "key"),
    ("certificate", "key"),
    ("recovery", "code"),
    ("backup", "code"),
    ("verification", "code"),
    ("reset", "code"),
    ("security", "stamp"),
];

/// Tables for second factors, for signing in elsewhere, and for confirming an address.
const CREDENTIAL_WORDS: &str =
    "otp totp hotp mfa 2fa u2f fido fido2 oidc saml sso jwk jwks jwt nonce nonces token tokens invite invites";
/// Django runs a model's words together, so these count anywhere in a name.
const CREDENTIAL_PARTS: &str = "twofactor webauthn yubikey backupcode recoverycode oauth openid socialauth socialaccount \
    sociallogin confirmation verification invitation magiclink passwordreset resetpassword registrationprofile apikey \
    accountemailaddress usersession accessattempt accesslog loginattempt credential authorizationcode authcode logincode \
    devicecode accesscode";
const PERMISSION_WORDS: &str = "role roles acl acls casbin";
const PERMISSION_PARTS: &str = "permission privilege authgroup usergroup userrole";
/// In a table of credentials, the columns with these words hold the credential.
const CREDENTIAL_COLUMNS: &str = "key code seed value data nonce hash challenge verifier assertion settings config";

/// Why a table is served only when it is named.
#[derive(Clone, Copy, PartialEq)]
pub enum Doubt {
    Credentials,
    Permissions,
}

pub fn words(name: &str) -> Vec<String> {
    name.to_snake_case()
        .split('_')
        .filter(|word| !word.is_empty())
        .map(str::to_owned)
        .collect()
}

fn has_word(words: &[String], list: &str) -> bool {
    list.split_whitespace()
        .any(|listed| words.iter().any(|word| word == listed))
}

pub fn doubt_about(table: &str) -> Option<Doubt> {
    let words = words(table);
    let joined = words.concat();
    let has = |whole: &str, parts: &str| {
        has_word(&words, whole) || parts.split_whitespace().any(|part| joined.contains(part))
    };
    if has(CREDENTIAL_WORDS, CREDENTIAL_PARTS) || joined.ends_with("token") {
        Some(Doubt::Credentials)
    } else {
        has(PERMISSION_WORDS, PERMISSION_PARTS).then_some(Doubt::Permissions)
    }
}

/// Whether a column holds the credential, in a table with [`Doubt::Credentials`].
pub fn is_credential_column(name: &str) -> bool {
    has_word(&words(name), CREDENTIAL_COLUMNS)
}

/// Whether this is a ledger's or a CRM's `accounts`, which has nothing to sign in with.
pub fn is_plain_accounts_table<'a>(name: &str, mut columns: impl Iterator<Item = (&'a str, Kind)>) -> bool {
    ["account", "accounts"].contains(&&*words(name).concat())
        && !columns.any(|(name, kind)| is_secret_column(name, kind))
}

/// Whether `text` is nothing but known prefixes.
fn is_prefix(text: &str) -> bool {
    text.is_empty()
        || PREFIXES
            .iter()
            .any(|prefix| text.strip_prefix(prefix).is_some_and(is_prefix))
}

/// What stands before `base` or its plural at the end of a name, and whether a word ends there.
fn before(name: &str, base: &str) -> Option<(String, bool)> {
    let mut words = words(name);
    // A copy of an auth table is one too.
    while words.len() > 1
        && words
            .last()
            .is_some_and(|last| COPY_WORDS.contains(&last.as_str()) || last.parse::<u64>().is_ok())
    {
        words.pop();
    }
    let joined = words.concat();
    let plural = base
        .strip_suffix("ty")
        .map_or_else(|| format!("{base}s"), |stem| format!("{stem}ties"));
    let prefix = joined.strip_suffix(&plural).or_else(|| joined.strip_suffix(base))?;
    Some((
        prefix.into(),
        (0..words.len()).any(|count| words[..count].concat() == prefix),
    ))
}

/// `all` is every table: beside `shop_users`, `shop_sessions` is an auth table too.
pub fn is_auth_table(name: &str, all: &[&str]) -> bool {
    let is_shared = |prefix: &str| {
        all.iter()
            .any(|other| before(other, "user").is_some_and(|(other_prefix, _)| other_prefix == prefix))
    };
    ALWAYS
        .iter()
        .filter_map(|base| before(name, base))
        .any(|(prefix, is_whole_word)| is_whole_word || is_prefix(&prefix))
        || AMBIGUOUS
            .iter()
            .filter_map(|base| before(name, base))
            .any(|(prefix, _)| is_prefix(&prefix) || is_shared(&prefix))
}

pub fn is_secret_column(name: &str, kind: Kind) -> bool {
    let words = words(name);
    let joined = words.concat();
    // Counts, flags and times, such as `token_count` and `has_password`, hold no secret.
    let is_a_figure = matches!(kind, Kind::Boolean | Kind::Day | Kind::Instant | Kind::LocalTime)
        || kind.is_stored_time()
        || matches!(kind, Kind::Integer | Kind::Real | Kind::Decimal | Kind::Numeric)
            && words.len() > 1
            && !["token", "secret", "password", "code"]
                .iter()
                .any(|end| joined.ends_with(end));
    let is_secret_word = |word: &String| {
        SECRET_WORDS.contains(&word.as_str())
            || ["token", "tokens", "secret", "tokenhash", "secretkey"]
                .iter()
                .any(|end| word.ends_with(end))
    };
    let has_pair = |(first, second): &(&str, &str)| joined.split(first).skip(1).any(|rest| rest.starts_with(second));
    let has_part = SECRET_PARTS.iter().any(|part| joined.contains(part)) || SECRET_PAIRS.iter().any(has_pair);
    !is_a_figure && (words.iter().any(is_secret_word) || has_part)
}

/// Whether SQL text could refer to `name`, however it is quoted.
pub fn mentions(sql: &str, name: &str) -> bool {
    let unquoted = |text: &str| {
        text.to_lowercase()
            .replace(['"', '\'', '`'], " ")
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ")
    };
    let sql = unquoted(sql);
    let name = unquoted(name);
    let is_word = |character: char| character.is_alphanumeric() || character == '_';
    sql.match_indices(&name)
        .any(|(start, _)| !sql[..start].ends_with(is_word) && !sql[start + name.len()..].starts_with(is_word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn auth_tables_are_known_in_any_spelling() {
        let auth = "users USER Sessions identities identity verificationTokens verification_token VERIFICATIONTOKENS passkeys api-keys apiKey \
            accounts authenticators passwords secrets twoFactor two_factors authTokens AUTHTOKEN auth_user django_session wp_users wp_2_users \
            AspNetUsers ASPNETUSERS AspNetUserTokens personal_access_tokens user_sessions shop_sessions u_s_e_r_s users_backup_2026 UsersTable";
        for name in auth.split_whitespace() {
            assert!(is_auth_table(name, &["shop_users"]), "{name}");
        }
        let ordinary =
            "posts user_posts bank_accounts yoga_sessions accounting abusers secretaries tokenizers Customer";
        for name in ordinary.split_whitespace() {
            assert!(!is_auth_table(name, &["users"]), "{name}");
        }
    }

    #[test]
    fn tables_beside_the_auth_tables_are_doubtful() {
        let credentials = "otp_totp_totpdevice social_auth_usersocialauth account_emailconfirmation oauth2_provider_grant \
            two_factor_phonedevice token_blacklist_outstandingtoken jwks invitation";
        for name in credentials.split_whitespace() {
            assert!(doubt_about(name) == Some(Doubt::Credentials), "{name}");
        }
        let permissions =
            "auth_user_user_permissions auth_user_groups auth_group guardian_userobjectpermission AspNetUserRoles";
        for name in permissions.split(' ') {
            assert!(doubt_about(name) == Some(Doubt::Permissions), "{name}");
        }
        for name in "orders footprints rollers lessons muscle_groups".split(' ') {
            assert!(doubt_about(name).is_none(), "{name}");
        }
    }

    #[test]
    fn secret_columns_are_told_from_their_lookalikes() {
        let secret = "password PasswordHash hashed_password api_token accessToken ACCESSTOKEN client_secret apiKey private_key pwd token_hash";
        for name in secret.split(' ') {
            assert!(is_secret_column(name, Kind::Text), "{name}");
        }
        for name in "title secretary passenger passport tokenizer key".split(' ') {
            assert!(!is_secret_column(name, Kind::Text), "{name}");
        }
        assert!(!is_secret_column("token_count", Kind::Integer) && is_secret_column("reset_token", Kind::Integer));
    }
}
