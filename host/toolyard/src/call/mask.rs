//! Keeps arguments out of the journal when an error quotes them.
//!
//! Errors quote in part, escape, re-encode and change case, so this works word by word: a word of
//! the error is masked if it is a word of some value, or if one of the two holds the other.

use std::collections::HashSet;

use aho_corasick::AhoCorasick;
use serde_json::Value;
use toolyard_protocol::json::excerpt;

const MASK: &str = "***";
/// Shorter words are masked only where they match whole.
const PART_BYTES: usize = 4;

/// Where each word is.
fn words(text: &str) -> impl Iterator<Item = std::ops::Range<usize>> {
    text.split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .map(move |word| {
            let start = word.as_ptr() as usize - text.as_ptr() as usize;
            start..start + word.len()
        })
}

/// What an error may have taken from the arguments.
#[derive(Clone, Copy)]
pub(super) struct Quotable<'a> {
    /// As JSON.
    pub arguments: &'a str,
    /// The names that the tool's schema declares. Any other member's name counts as a value.
    pub declared: &'a HashSet<String>,
    /// The host's complaints about arguments name members, and never quote a value.
    pub only_names: bool,
}

fn collect_values(value: &Value, quotable: Quotable, out: &mut String) {
    match value {
        Value::String(text) => {
            if !quotable.only_names {
                out.extend([&text.to_lowercase(), " "]);
            }
            // The plugin may have got this as the JSON that it spells, with its escapes undone.
            if text.trim_start().starts_with(['{', '['])
                && toolyard_protocol::json::check_bounds(text).is_ok()
                && let Ok(spelled) = serde_json::from_str(text)
            {
                collect_values(&spelled, quotable, out);
            }
        }
        Value::Number(number) if !quotable.only_names => out.extend([&number.to_string(), " "]),
        Value::Array(items) => {
            for item in items {
                collect_values(item, quotable, out);
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                if !quotable.declared.contains(name) {
                    out.extend([&name.to_lowercase(), " "]);
                }
                collect_values(member, quotable, out);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// The first `characters` of `error`, without what is `quotable`. The host's `own_words` in it stay as they are.
pub(super) fn mask(error: &str, own_words: &[String], quotable: Quotable, characters: usize) -> String {
    let mut values = String::new();
    match serde_json::from_str(quotable.arguments) {
        Ok(parsed) => collect_values(&parsed, quotable, &mut values),
        Err(_) => values = quotable.arguments.to_lowercase(),
    }
    // The host adds its words after a plugin's, and a plugin may have quoted an argument that looks the same.
    let own: Vec<_> = own_words
        .iter()
        .filter_map(|words| error.rfind(words).map(|start| start..start + words.len()))
        .collect();
    // The search covers a little more than is kept, so that a value which the cut divides is still recognised.
    let error = excerpt(error, characters + 64);
    let is_own =
        |place: &std::ops::Range<usize>| own.iter().any(|own| own.start <= place.start && place.end <= own.end);
    let places: Vec<_> = words(error).filter(|place| !is_own(place)).collect();
    let lowered: Vec<String> = places.iter().map(|place| error[place.clone()].to_lowercase()).collect();
    let mut is_quoted = vec![false; places.len()];

    let is_whole = |start: usize, end: usize| {
        !values[..start].ends_with(char::is_alphanumeric) && !values[end..].starts_with(char::is_alphanumeric)
    };
    let mut distinct: Vec<&String> = lowered.iter().collect();
    distinct.sort();
    distinct.dedup();
    let Ok(searcher) = AhoCorasick::new(&distinct) else {
        return MASK.into();
    };
    let mut found = vec![false; distinct.len()];
    for hit in searcher.find_overlapping_iter(&values) {
        found[hit.pattern()] = found[hit.pattern()] || hit.len() >= PART_BYTES || is_whole(hit.start(), hit.end());
    }
    let joined = lowered.join(" ");
    let inner: HashSet<&str> = words(&values)
        .map(|place| &values[place])
        .filter(|word| word.len() <= joined.len() && joined.contains(word))
        .collect();
    // A `secret` that was escaped and then cut short leaves a word such as `20sec` or `nsec`.
    let is_an_escaped_part = |word: &str| {
        [1, 2]
            .iter()
            .filter_map(|escape| word.get(*escape..))
            .any(|rest| rest.len() >= PART_BYTES && values.contains(rest))
    };
    for (index, word) in lowered.iter().enumerate() {
        let follows_an_escape = error[..places[index].start].ends_with(['\\', '%']);
        is_quoted[index] = distinct.binary_search(&word).is_ok_and(|pattern| found[pattern])
            || inner
                .iter()
                .any(|part| (part.len() >= PART_BYTES || follows_an_escape) && word.contains(part))
            || follows_an_escape && is_an_escaped_part(word);
    }

    let mut masked = String::new();
    let mut copied = 0;
    for (place, _) in places.iter().zip(is_quoted).filter(|(_, is_quoted)| *is_quoted) {
        masked.extend([&error[copied..place.start], MASK]);
        copied = place.end;
    }
    excerpt(&(masked + &error[copied..]), characters).to_owned()
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;
    use serde_json::json;

    use super::*;

    fn mask(error: &str, arguments: &str, declared: &HashSet<String>, characters: usize) -> String {
        let quotable = Quotable {
            arguments,
            declared,
            only_names: false,
        };
        super::mask(error, &[], quotable, characters)
    }

    #[test]
    fn values_are_masked_and_the_rest_is_kept() {
        let arguments =
            json!({ "query": "SELEKT hunter2", "nested": [{ "pin": 42, "ada@example.com": 7 }] }).to_string();
        let declared = ["query", "nested", "pin"].map(String::from).into();
        assert_eq!(
            mask(
                r#"near "selekt": bad `query`, pin 42 of 420 for ada@example.com"#,
                &arguments,
                &declared,
                300
            ),
            r#"near "***": bad `query`, pin *** of 420 for ***@***.***"#
        );
    }

    #[test]
    fn no_word_of_a_value_survives_any_way_of_quoting_it() {
        let mut rng = StdRng::seed_from_u64(5);
        for _ in 0..500 {
            let secret: Vec<String> = (0..3)
                .map(|_| {
                    (0..rng.random_range(5..90))
                        .map(|_| rng.sample(rand::distr::Alphanumeric) as char)
                        .collect()
                })
                .collect();
            let value = secret.join(["\n", " ", "\"", "/"].choose(&mut rng).unwrap());
            let quoted = [
                format!("{value:?}"),
                value.to_uppercase(),
                value.replace(' ', "%20"),
                format!("{}…", &value[..12]),
            ];
            let error = format!(
                "{} {}",
                "-".repeat(rng.random_range(0..300)),
                quoted.choose(&mut rng).unwrap()
            );
            let masked = mask(&error, &json!({ "a": value }).to_string(), &HashSet::new(), 300).to_lowercase();
            assert!(masked.chars().count() <= 300);
            assert!(
                secret.iter().all(|word| !masked.contains(&word[..5].to_lowercase())),
                "{masked}"
            );
        }
    }
}
