//! Splits SQL into statements, and tells what each would do by its first words.
//!
//! The server takes one statement at a time from us, so a wrong split is a syntax error and no
//! more. What must agree with its lexer exactly is what comes before the first word.

/// How many of a statement's words are kept.
const OPENING_WORDS: usize = 4;
const CHANGING_VERBS: [&str; 4] = ["INSERT", "UPDATE", "DELETE", "MERGE"];

pub(super) struct Statement<'a> {
    pub text: &'a str,
    /// The highest `$n`.
    pub parameters: usize,
    /// The first words outside parentheses. Anything else in first place counts as an empty word.
    words: Vec<&'a str>,
    /// The first of `SELECT` and [`CHANGING_VERBS`] outside parentheses.
    verb: Option<&'a str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    Begin,
    Commit,
    Rollback,
    Savepoint,
    /// The server refuses it in a read-only transaction if it writes after all.
    Read,
    Write,
    Refused(&'static str),
}

fn is_among(word: &str, words: &[&str]) -> bool {
    words.iter().any(|listed| listed.eq_ignore_ascii_case(word))
}

impl Statement<'_> {
    pub fn keyword(&self) -> &str {
        self.words[0]
    }

    pub fn changes_rows(&self) -> bool {
        is_among(self.words[0], &CHANGING_VERBS)
            || is_among(self.words[0], &["WITH"]) && self.verb.is_some_and(|verb| is_among(verb, &CHANGING_VERBS))
    }

    /// Whether it names `set_config` other than to call it for a setting that is plainly not `transaction_read_only`.
    /// What a function of the database does, or SQL that the statement puts together, cannot be seen from here.
    pub fn may_lift_read_only(&self) -> bool {
        let is_harmless = |after_name: &str| {
            let literal = after_name
                .trim_start()
                .strip_prefix('(')?
                .trim_start()
                .strip_prefix('\'')?;
            let (setting, rest) = literal.split_once('\'')?;
            Some(setting != "transaction_read_only" && rest.trim_start().starts_with(','))
        };
        let text = self.text.to_ascii_lowercase();
        text.split("set_config")
            .skip(1)
            .any(|after_name| is_harmless(after_name) != Some(true))
    }

    pub fn action(&self) -> Action {
        let second_is = |words: &[&str]| self.words.get(1).is_some_and(|word| is_among(word, words));
        match &*self.words[0].to_ascii_uppercase() {
            "BEGIN" | "START" => Action::Begin,
            "COMMIT" | "ROLLBACK" if second_is(&["PREPARED"]) => Action::Refused("prepared transactions"),
            "COMMIT" | "END" => Action::Commit,
            "ROLLBACK" if self.words.iter().any(|word| is_among(word, &["TO"])) => Action::Savepoint,
            "ROLLBACK" | "ABORT" => Action::Rollback,
            "SAVEPOINT" | "RELEASE" => Action::Savepoint,
            "SET" if second_is(&["LOCAL", "CONSTRAINTS"]) => Action::Read,
            "SET" | "RESET" | "DISCARD" => Action::Refused("settings for the session; use SET LOCAL in a transaction"),
            "ALTER" if second_is(&["ROLE", "USER", "DATABASE", "SYSTEM"]) => {
                Action::Refused("ALTER on roles, databases or the server")
            }
            "PREPARE" | "EXECUTE" | "DEALLOCATE" => Action::Refused("PREPARE; the host prepares statements itself"),
            "COPY" | "LISTEN" | "UNLISTEN" | "LOAD" => Action::Refused("COPY, LISTEN or LOAD"),
            "" | "SELECT" | "WITH" | "VALUES" | "TABLE" | "SHOW" | "EXPLAIN" | "DECLARE" | "FETCH" | "MOVE"
            | "CLOSE" => Action::Read,
            _ => Action::Write,
        }
    }
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

fn comment_length(sql: &[u8]) -> usize {
    let mut depth = 0;
    let mut at = 0;
    loop {
        match &sql[at..] {
            [b'/', b'*', ..] => {
                depth += 1;
                at += 2;
            }
            [b'*', b'/', ..] if depth == 1 => return at + 2,
            [b'*', b'/', ..] => {
                depth -= 1;
                at += 2;
            }
            [_, ..] => at += 1,
            [] => return at,
        }
    }
}

/// The length of a string or a quoted name. A doubled quote reads as two strings, except in a string with escapes.
fn quoted_length(sql: &[u8], has_escapes: bool) -> usize {
    let mut at = 1;
    while let Some(byte) = sql.get(at) {
        match *byte {
            b'\\' if has_escapes => at += 2,
            b'\'' if has_escapes && sql.get(at + 1) == Some(byte) => at += 2,
            byte if byte == sql[0] => return at + 1,
            _ => at += 1,
        }
    }
    sql.len()
}

fn dollar_quoted_length(sql: &[u8]) -> Option<usize> {
    let end = 1 + sql[1..].iter().position(|byte| !is_word_byte(*byte))?;
    let tag = sql
        .get(..=end)
        .filter(|tag| tag[end] == b'$' && !tag[1].is_ascii_digit())?;
    Some(memchr::memmem::find(&sql[tag.len()..], tag).map_or(sql.len(), |inside| inside + 2 * tag.len()))
}

enum Token {
    Space,
    Word,
    Other,
}

fn next_token(sql: &[u8]) -> (Token, usize) {
    let run = |goes_on: fn(u8) -> bool| sql.iter().position(|byte| !goes_on(*byte)).unwrap_or(sql.len());
    match sql {
        [b' ' | b'\t'..=b'\r', ..] => (Token::Space, 1),
        [b'-', b'-', ..] => (Token::Space, run(|byte| !matches!(byte, b'\n' | b'\r'))),
        [b'/', b'*', ..] => (Token::Space, comment_length(sql)),
        [b'\'' | b'"', ..] => (Token::Other, quoted_length(sql, false)),
        [b'E' | b'e', b'\'', ..] => (Token::Other, 1 + quoted_length(&sql[1..], true)),
        [b'$', ..] => (Token::Other, dollar_quoted_length(sql).unwrap_or(1)),
        [first, ..] if is_word_byte(*first) => (Token::Word, run(|byte| is_word_byte(byte) || byte == b'$')),
        _ => (Token::Other, 1),
    }
}

/// The statements of `sql`, without the empty ones.
pub(super) fn split(sql: &str) -> impl Iterator<Item = Statement<'_>> {
    let mut rest = sql.trim_start_matches('\u{feff}');
    std::iter::from_fn(move || {
        let mut words = Vec::new();
        let mut verb = None;
        let mut previous = "";
        let mut parameters = 0;
        let mut start = 0;
        let mut at = 0;
        let mut parentheses = 0usize;
        let mut blocks = 0usize;
        while at < rest.len() {
            let (token, length) = next_token(&rest.as_bytes()[at..]);
            let text = &rest[at..at + length];
            if rest[..at].ends_with('$') {
                parameters = parameters.max(text.parse().unwrap_or(0));
            }
            match (token, text) {
                (Token::Space, _) | (_, ";") if words.is_empty() => start = at + length,
                (Token::Space, _) => {}
                (_, ";") if parentheses + blocks == 0 => break,
                (Token::Word, word) if parentheses == 0 => {
                    if verb.is_none() && (is_among(word, &CHANGING_VERBS) || is_among(word, &["SELECT"])) {
                        verb = Some(word);
                    }
                    // A function's body may be `BEGIN ATOMIC …; …; END`.
                    let opens = is_among(word, &["ATOMIC"]) && is_among(previous, &["BEGIN"])
                        || blocks > 0 && is_among(word, &["CASE"]);
                    if opens {
                        blocks += 1;
                    } else if is_among(word, &["END"]) {
                        blocks = blocks.saturating_sub(1);
                    }
                    if words.len() < OPENING_WORDS {
                        words.push(word);
                    }
                    previous = word;
                }
                (_, symbol) => {
                    match symbol {
                        "(" => parentheses += 1,
                        ")" => parentheses = parentheses.saturating_sub(1),
                        _ => {}
                    }
                    if words.is_empty() {
                        words.push("");
                    }
                }
            }
            at += length;
        }
        let text = &rest[start..at];
        rest = &rest[at..];
        (!words.is_empty()).then_some(Statement {
            text,
            parameters,
            words,
            verb,
        })
    })
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    const STATEMENTS: [(&str, Action); 12] = [
        ("commit", Action::Commit),
        ("END WORK", Action::Commit),
        ("ROLLBACK WORK TO a", Action::Savepoint),
        ("rollback /* to */", Action::Rollback),
        ("SELECT 'a;''b', \"c;\", é$a$", Action::Read),
        (r"(SELECT E'\';', e'''\';', '\')", Action::Read),
        ("DO $x$ BEGIN COMMIT; $$; END $x$", Action::Write),
        ("INSERT INTO a VALUES ($1, $2)", Action::Write),
        ("CREATE RULE r AS ON DELETE TO a DO (SELECT 1; SELECT 2)", Action::Write),
        (
            "CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT CASE WHEN true THEN 1 END; SELECT 2; END",
            Action::Write,
        ),
        ("SET/**/LOCAL a.b = 1", Action::Read),
        (
            "PREPARE TRANSACTION 'a'",
            Action::Refused("PREPARE; the host prepares statements itself"),
        ),
    ];
    const FILLERS: [&str; 7] = [
        "",
        " \t\n\u{b}\u{c}",
        ";",
        "-- SELECT;\n",
        "-- SELECT\r",
        "/* /* */ SELECT; */",
        "/*/ SELECT */",
    ];

    #[test]
    fn a_script_splits_into_the_statements_that_it_was_made_of() {
        let mut rng = StdRng::seed_from_u64(12);
        for _ in 0..2000 {
            let chosen: Vec<_> = (0..rng.random_range(0..4))
                .map(|_| *STATEMENTS.choose(&mut rng).unwrap())
                .collect();
            let script: String = chosen
                .iter()
                .map(|(text, _)| format!("{}{text};", FILLERS.sample(&mut rng, 2).copied().collect::<String>()))
                .collect();
            assert_eq!(
                split(&script)
                    .map(|statement| (statement.text, statement.action()))
                    .collect::<Vec<_>>(),
                chosen,
                "{script}"
            );
            let cut = script.floor_char_boundary(rng.random_range(0..=script.len()));
            assert!(split(&script[..cut]).count() <= chosen.len(), "{}", &script[..cut]);
        }
    }

    #[test]
    fn only_a_changing_verb_at_the_top_counts_rows() {
        let changes = |sql| split(sql).next().unwrap().changes_rows();
        assert!(changes("with a as (select 1) update b set c = 1"));
        assert!(!changes("WITH a AS (DELETE FROM b) SELECT 1 FOR UPDATE"));
    }
}
