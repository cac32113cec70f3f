//! How much work matching a schema's `pattern` can take.
//!
//! Matching is linear in the text, but each byte may be compared with every position in the pattern,
//! and `{3000}` makes three thousand positions of one.

use regex_syntax::hir::{Hir, HirKind, Look};

/// About as many positions as the validator's limit on a pattern's size leaves room for.
const MOST_POSITIONS: usize = 50_000;

#[derive(Clone, Copy)]
pub(super) struct PatternCost {
    pub positions: usize,
    /// How many bytes of any text it can read at most.
    reach: usize,
}

impl PatternCost {
    pub fn of(pattern: &str) -> Self {
        let translated = jsonschema_regex::to_rust_regex(pattern).ok();
        let Some(parsed) = translated.and_then(|pattern| regex_syntax::parse(&pattern).ok()) else {
            return Self {
                positions: MOST_POSITIONS,
                reach: usize::MAX,
            };
        };
        let is_anchored = parsed.properties().look_set_prefix().contains(Look::Start);
        let reach = parsed
            .properties()
            .maximum_len()
            .filter(|_| is_anchored)
            .unwrap_or(usize::MAX);
        Self {
            positions: positions(&parsed).clamp(1, MOST_POSITIONS),
            reach,
        }
    }

    pub fn on(self, text: &str) -> usize {
        self.positions.saturating_mul(text.len().min(self.reach))
    }
}

fn positions(pattern: &Hir) -> usize {
    match pattern.kind() {
        HirKind::Empty | HirKind::Look(_) | HirKind::Class(_) => 1,
        HirKind::Literal(literal) => literal.0.len(),
        HirKind::Capture(capture) => positions(&capture.sub),
        HirKind::Repetition(repetition) => {
            positions(&repetition.sub).saturating_mul(repetition.max.unwrap_or(repetition.min).max(1) as usize)
        }
        HirKind::Concat(parts) | HirKind::Alternation(parts) => {
            parts.iter().map(positions).fold(0, usize::saturating_add)
        }
    }
}
