//! `contains`, which ignores case and heeds accents on both engines.

use toolyard_sdk::sql::Value as Cell;

use crate::filter::Params;
use crate::operand::Operand;

/// `LIKE` is fast, but ignores case only for ASCII letters, or as a locale says. So the `LIKE` pattern has a
/// wildcard for each other letter, and a second pattern, which spells out both cases, checks what it matched.
pub fn condition(operand: &Operand, part: &str, params: &mut Params) -> String {
    let is_on_postgres = operand.collection.is_on_postgres;
    let is_beyond_like = |character: char| !character.is_ascii() && cases(character).len() > 1;
    let for_like = |character: char| match character {
        '\\' | '%' | '_' => format!(r"\{character}"),
        _ if is_beyond_like(character) => "_".into(),
        _ => character.into(),
    };
    let (text, like) = match is_on_postgres {
        // A collation that ignores case by itself allows no pattern.
        true => (format!(r#"{}::text COLLATE "default""#, operand.sql), "ILIKE"),
        false => (operand.sql.clone(), "LIKE"),
    };
    let rough = params.bind(Cell::Text(format!(
        "%{}%",
        part.chars().map(for_like).collect::<String>()
    )));
    let roughly = format!(r"{text} {like} {rough} ESCAPE '\'");
    if !part.chars().any(is_beyond_like) {
        return roughly;
    }
    let either_case = |character: char| match cases(character) {
        cases if cases.len() > 1 => format!("[{}]", String::from_iter(cases)),
        _ if is_on_postgres && character.is_ascii_punctuation() => format!(r"\{character}"),
        _ if "*?[".contains(character) => format!("[{character}]"),
        _ => character.into(),
    };
    let pattern: String = part.chars().map(either_case).collect();
    match is_on_postgres {
        true => format!("({roughly} AND {text} ~ {})", params.bind(Cell::Text(pattern))),
        false => format!(
            "({roughly} AND {text} GLOB {})",
            params.bind(Cell::Text(format!("*{pattern}*")))
        ),
    }
}

/// A letter in each of its cases, apart from those that take more than one letter.
fn cases(character: char) -> Vec<char> {
    let single = |mapped: String| Some(mapped.chars().next()?).filter(|_| mapped.chars().count() == 1);
    let upper = single(character.to_uppercase().collect()).unwrap_or(character);
    let mut cases = vec![character, upper];
    cases.extend(single(upper.to_lowercase().collect()));
    // Greek has a second small sigma, for the end of a word.
    if upper == 'Σ' {
        cases.push('ς');
    }
    cases.sort_unstable();
    cases.dedup();
    cases
}
