//! From text to the terms that are compared.

use std::collections::HashMap;

use rust_stemmers::{Algorithm, Stemmer};

const STOP_WORDS: [&str; 21] = [
    "a", "an", "and", "are", "as", "at", "be", "by", "for", "from", "in", "is", "it", "its", "of", "on", "or", "that",
    "the", "this", "to",
];

/// Words that tools' authors use for the same thing.
const SYNONYMS: [&[&str]; 8] = [
    &["get", "fetch", "retrieve", "obtain", "read", "load", "show", "view"],
    &["create", "make", "generate", "new", "add"],
    &["find", "search", "query", "lookup", "look"],
    &["delete", "remove"],
    &["update", "edit", "modify", "change", "set"],
    &["write", "save", "store"],
    &["folder", "directory"],
    &["picture", "image", "photo"],
];

/// Chinese, Japanese and their neighbours in Unicode put no spaces between words.
fn stands_alone(character: char) -> bool {
    character >= '\u{2e80}'
}

/// Splits at all but letters and digits, between the two, and inside camelCase.
fn words(text: &str) -> impl Iterator<Item = &str> {
    let mut rest = text;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|character: char| !character.is_alphanumeric());
        let is_a_break = |(before, (_, after)): &(char, (usize, char))| {
            !after.is_alphanumeric()
                || before.is_lowercase() && after.is_uppercase()
                || before.is_numeric() != after.is_numeric()
                || stands_alone(*before)
                || stands_alone(*after)
        };
        let next = rest.chars().zip(rest.char_indices().skip(1)).find(is_a_break);
        let word;
        (word, rest) = rest.split_at(next.map_or(rest.len(), |(_, (at, _))| at));
        Some(word).filter(|word| !word.is_empty())
    })
}

/// A word's stem, by its number.
pub type Term = usize;

pub struct Vocabulary {
    stemmer: Stemmer,
    by_stem: HashMap<String, Term>,
    /// Most words come many times, and stemming is slow.
    by_word: HashMap<String, Option<Term>>,
}

impl Vocabulary {
    pub fn new() -> Self {
        Self {
            stemmer: Stemmer::create(Algorithm::English),
            by_stem: HashMap::new(),
            by_word: HashMap::new(),
        }
    }

    fn stem(&self, word: &str) -> Option<String> {
        let word = word.to_lowercase();
        (!STOP_WORDS.contains(&&*word)).then(|| self.stemmer.stem(&word).into_owned())
    }

    /// The terms of a text, which are known from now on.
    pub fn learn(&mut self, text: &str) -> Vec<Term> {
        let mut terms = Vec::new();
        for word in words(text) {
            if let Some(known) = self.by_word.get(word) {
                terms.extend(known);
                continue;
            }
            let next = self.by_stem.len();
            let term = self.stem(word).map(|stem| *self.by_stem.entry(stem).or_insert(next));
            self.by_word.insert(word.into(), term);
            terms.extend(term);
        }
        terms
    }

    /// The known terms of a query, and those of its words' synonyms.
    pub fn look_up(&self, query: &str) -> (Vec<Term>, Vec<Term>) {
        let stems: Vec<String> = words(query).filter_map(|word| self.stem(word)).collect();
        let groups = SYNONYMS.map(|group| Vec::from_iter(group.iter().filter_map(|word| self.stem(word))));
        let related = groups
            .iter()
            .filter(|group| group.iter().any(|stem| stems.contains(stem)));
        let term = |stem: &String| self.by_stem.get(stem).copied();
        (
            stems.iter().filter_map(term).collect(),
            related.flatten().filter_map(term).collect(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_split_however_they_are_spelled() {
        let split: Vec<_> = words("getUser_by-ID.v2 (Größe) 搜索").collect();
        assert_eq!(split, ["get", "User", "by", "ID", "v", "2", "Größe", "搜", "索"]);
    }

    #[test]
    fn forms_of_a_word_are_one_term() {
        let mut vocabulary = Vocabulary::new();
        let learnt = vocabulary.learn("Deletes the repositories");
        assert_eq!(vocabulary.look_up("deleting a repository").0, learnt);
        assert_eq!(vocabulary.look_up("remove"), (vec![], vec![learnt[0]]));
    }
}
