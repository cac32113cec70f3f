//! Ranking tools by BM25F, which is BM25 over fields of different weights.

use std::collections::BTreeMap;

use toolyard_sdk::calls::Summary;

use crate::words::{Term, Vocabulary};

/// The weights of a tool's name, its plugin, its description and its arguments' names.
const WEIGHTS: [f32; 4] = [3.0, 2.0, 1.0, 0.5];
/// BM25's `k1`: how soon repeating a word stops helping.
const SATURATION: f32 = 1.5;
/// BM25's `b`: how much a long field is held back.
const LENGTH_EFFECT: f32 = 0.75;
const SYNONYM_WEIGHT: f32 = 0.5;
/// What a tool gains if the query has every word of its name.
const WHOLE_NAME_BONUS: f32 = 0.5;

pub struct Index {
    pub tools: Vec<Summary>,
    vocabulary: Vocabulary,
    /// For each term, the tools that have it, with its weighted count in each.
    postings: Vec<Vec<(usize, f32)>>,
    names: Vec<Vec<Term>>,
}

impl Index {
    pub fn new(tools: Vec<Summary>) -> Self {
        let mut vocabulary = Vocabulary::new();
        let fields_of = |tool: &Summary| {
            let name = tool.name.strip_prefix(&tool.plugin).unwrap_or(&tool.name);
            let description = format!("{} {}", tool.title, tool.description);
            [name, &tool.plugin, &description, &tool.arguments.join(" ")].map(|text| vocabulary.learn(text))
        };
        let documents: Vec<[Vec<Term>; 4]> = tools.iter().map(fields_of).collect();
        let average_lengths = [0, 1, 2, 3].map(|field| {
            let total: usize = documents.iter().map(|fields| fields[field].len()).sum();
            total as f32 / documents.len() as f32
        });
        let mut postings: Vec<Vec<(usize, f32)>> = Vec::new();
        for (tool, fields) in documents.iter().enumerate() {
            for (field, terms) in fields.iter().enumerate() {
                let length = terms.len() as f32 / average_lengths[field];
                let weight = WEIGHTS[field] / (1.0 - LENGTH_EFFECT + LENGTH_EFFECT * length);
                for &term in terms {
                    postings.resize_with(postings.len().max(term + 1), Vec::new);
                    match postings[term].last_mut() {
                        Some((last, count)) if *last == tool => *count += weight,
                        _ => postings[term].push((tool, weight)),
                    }
                }
            }
        }
        Self {
            names: documents.into_iter().map(|[name, ..]| name).collect(),
            tools,
            vocabulary,
            postings,
        }
    }

    /// The tools that have anything to do with the query, the best first.
    pub fn rank(&self, query: &str) -> Vec<&Summary> {
        let (own, related) = self.vocabulary.look_up(query);
        let mut terms = BTreeMap::from_iter(related.into_iter().map(|term| (term, SYNONYM_WEIGHT)));
        terms.extend(own.into_iter().map(|term| (term, 1.0)));
        let mut scores = vec![0.0; self.tools.len()];
        for (&term, weight) in &terms {
            let holders = self.postings[term].len() as f32;
            let rarity = (1.0 + (self.tools.len() as f32 - holders + 0.5) / (holders + 0.5)).ln();
            for &(tool, count) in &self.postings[term] {
                scores[tool] += weight * rarity * count / (SATURATION + count);
            }
        }
        let mut ranked = Vec::new();
        for ((tool, name), score) in self.tools.iter().zip(&self.names).zip(scores) {
            if score > 0.0 {
                let named = name.iter().filter(|term| terms.contains_key(term)).count() as f32;
                ranked.push((
                    score * (1.0 + WHOLE_NAME_BONUS * named / name.len().max(1) as f32),
                    tool,
                ));
            }
        }
        ranked.sort_by(|(a, _), (b, _)| b.total_cmp(a));
        ranked.into_iter().map(|(_, tool)| tool).collect()
    }
}
