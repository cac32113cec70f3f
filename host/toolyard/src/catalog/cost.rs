//! An upper bound on the work of validation, which the validator itself does not have.
//!
//! With `$ref`, a small schema can take time exponential in its size or in the arguments' depth.
//! This module walks every subschema that the validator could visit, counts the steps, and gives up at a budget.

use std::collections::HashMap;

use serde_json::Value;

use super::pattern::PatternCost;

/// The most subschemas that a schema may have, with every `$ref` followed.
const MAX_EXPANDED: usize = 50_000;
const MAX_NESTING: usize = 500;
const BASE_STEPS: usize = 2_000_000;
const STEPS_PER_BYTE: usize = 4;
/// Comparisons of a byte with a position in a pattern. This many take a second or two at worst.
const BASE_COMPARISONS: usize = 200_000_000;
const COMPARISONS_PER_BYTE: usize = 32;
/// Up to these bounds a check takes a few milliseconds at worst, and usually a thousandth of that.
const QUICK_STEPS: usize = 20_000_000;
const QUICK_COMPARISONS: usize = 200_000;

/// Keywords whose subschemas apply to the same value.
pub(super) const IN_PLACE: [&str; 9] = [
    "allOf",
    "anyOf",
    "oneOf",
    "not",
    "if",
    "then",
    "else",
    "dependentSchemas",
    "dependencies",
];
/// Keywords whose subschemas may apply to any member or item.
pub(super) const EVERY_CHILD: [&str; 9] = [
    "additionalProperties",
    "patternProperties",
    "unevaluatedProperties",
    "propertyNames",
    "items",
    "prefixItems",
    "additionalItems",
    "contains",
    "unevaluatedItems",
];
pub(super) const NAMED: [&str; 6] = [
    "properties",
    "patternProperties",
    "dependentSchemas",
    "dependencies",
    "$defs",
    "definitions",
];

/// The subschemas under these keywords.
fn under<'a>(schema: &'a Value, keywords: &'a [&str]) -> impl Iterator<Item = &'a Value> {
    let members = schema
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(keyword, _)| keywords.contains(&keyword.as_str()));
    members.flat_map(|(keyword, value)| match value {
        Value::Object(named) if NAMED.contains(&keyword.as_str()) => named.values().collect(),
        Value::Array(listed) => listed.iter().collect(),
        single => vec![single],
    })
}

fn children(schema: &Value) -> impl Iterator<Item = &Value> {
    under(schema, &["properties"]).chain(under(schema, &EVERY_CHILD))
}

pub(super) fn subschemas(schema: &Value) -> impl Iterator<Item = &Value> {
    under(schema, &IN_PLACE)
        .chain(children(schema))
        .chain(under(schema, &["$defs", "definitions"]))
}

/// `unevaluated*` has the validator go over a schema's other keywords once more.
fn passes(schema: &Value) -> usize {
    1 + usize::from(
        schema
            .get("unevaluatedProperties")
            .or(schema.get("unevaluatedItems"))
            .is_some(),
    )
}

fn listed_values(schema: &Value) -> usize {
    ["enum", "required"]
        .iter()
        .filter_map(|keyword| schema[keyword].as_array())
        .map(Vec::len)
        .sum()
}

/// The patterns that apply to a value itself, or to its members' names.
fn patterns(schema: &Value) -> impl Iterator<Item = &str> {
    let for_names = schema["patternProperties"]
        .as_object()
        .into_iter()
        .flat_map(|named| named.keys());
    schema["pattern"]
        .as_str()
        .into_iter()
        .chain(for_names.map(String::as_str))
}

/// What a check may still spend.
struct Allowance {
    steps: usize,
    comparisons: usize,
}

pub(super) struct ValidationCost {
    root: Value,
    anchors: HashMap<String, Value>,
    pattern_costs: HashMap<String, PatternCost>,
    /// The most steps and comparisons that one byte of arguments can cost, unless the schema is recursive.
    weight: usize,
    positions: usize,
    is_recursive: bool,
}

/// The walk of a schema by itself.
#[derive(Default)]
struct Expansion<'a> {
    steps: usize,
    listed: usize,
    pattern_costs: HashMap<String, PatternCost>,
    positions: usize,
    is_recursive: bool,
    /// The schemas being expanded, each with how deep in the value it applies.
    path: Vec<(&'a Value, usize)>,
}

impl ValidationCost {
    pub fn new(root: &Value) -> Result<Self, String> {
        let mut cost = Self {
            root: root.clone(),
            anchors: HashMap::new(),
            pattern_costs: HashMap::new(),
            weight: 0,
            positions: 0,
            is_recursive: false,
        };
        cost.collect_anchors(root)?;
        let mut expansion = Expansion::default();
        cost.expand(&cost.root, 0, &mut expansion)?;
        let Expansion {
            steps,
            listed,
            pattern_costs,
            positions,
            is_recursive,
            ..
        } = expansion;
        Ok(Self {
            weight: steps + listed,
            pattern_costs,
            positions,
            is_recursive,
            ..cost
        })
    }

    fn collect_anchors(&mut self, schema: &Value) -> Result<(), String> {
        if let Some(anchor) = schema["$anchor"].as_str() {
            if self.anchors.len() >= 100 || self.anchors.contains_key(anchor) {
                return Err("repeats an `$anchor`, or has more than 100".into());
            }
            self.anchors.insert(anchor.into(), schema.clone());
        }
        subschemas(schema).try_for_each(|part| self.collect_anchors(part))
    }

    pub fn root(&self) -> &Value {
        &self.root
    }

    /// What a schema's `$ref` refers to.
    pub fn target(&self, schema: &Value) -> Result<Option<&Value>, String> {
        let Some(reference) = schema["$ref"].as_str() else {
            return Ok(None);
        };
        let fragment = reference
            .strip_prefix('#')
            .map(|fragment| percent_encoding::percent_decode_str(fragment).decode_utf8_lossy());
        let target =
            fragment.and_then(|fragment| self.root.pointer(&fragment).or_else(|| self.anchors.get(&*fragment)));
        target
            .map(Some)
            .ok_or_else(|| format!("refers to `{reference}`, which is not inside it; nothing is ever fetched"))
    }

    fn expand<'a>(&'a self, schema: &'a Value, depth: usize, walk: &mut Expansion<'a>) -> Result<(), String> {
        if let Some((_, earlier_depth)) = walk.path.iter().find(|(earlier, _)| std::ptr::eq(*earlier, schema)) {
            walk.is_recursive = true;
            return if *earlier_depth < depth {
                Ok(())
            } else {
                Err("refers to itself in an endless loop".into())
            };
        }
        walk.steps += 1;
        walk.listed += listed_values(schema);
        if walk.steps > MAX_EXPANDED || walk.path.len() > MAX_NESTING / 2 {
            return Err(format!(
                "is too large: it expands to more than {MAX_EXPANDED} subschemas, or too many levels"
            ));
        }
        for pattern in patterns(schema) {
            walk.positions += walk
                .pattern_costs
                .entry(pattern.into())
                .or_insert_with(|| PatternCost::of(pattern))
                .positions;
        }
        // These keywords change what a `$ref` means, so the validator could go where this walk does not.
        let has_own_base = !walk.path.is_empty()
            && (schema["$id"].is_string() || schema["id"].is_string())
            && self.root.to_string().contains("\"$ref\"");
        if has_own_base || schema.get("$dynamicRef").or(schema.get("$recursiveRef")).is_some() {
            return Err(
                "uses `$dynamicRef`, `$recursiveRef`, or `$ref` with a nested `$id`, which are not supported".into(),
            );
        }
        walk.path.push((schema, depth));
        for _ in 0..passes(schema) {
            for part in under(schema, &IN_PLACE).chain(self.target(schema)?) {
                self.expand(part, depth, walk)?;
            }
            for part in children(schema) {
                self.expand(part, depth + 1, walk)?;
            }
        }
        walk.path.pop();
        Ok(())
    }

    /// Whether checking arguments of this size is sure to be over in a moment.
    pub fn is_quick(&self, size: usize) -> bool {
        let may_repeat_patterns = self.is_recursive && self.positions > 0;
        self.weight.saturating_mul(size) <= QUICK_STEPS
            && self.positions.saturating_mul(size) <= QUICK_COMPARISONS
            && !may_repeat_patterns
    }

    /// Refuses arguments that could take more work than their size warrants.
    pub fn check(&self, arguments: &Value, size: usize) -> Result<(), String> {
        let mut allowance = Allowance {
            steps: BASE_STEPS + STEPS_PER_BYTE * size,
            comparisons: BASE_COMPARISONS + COMPARISONS_PER_BYTE * size,
        };
        let is_plainly_bounded = !self.is_recursive
            && self.weight.saturating_mul(size) <= allowance.steps
            && self.positions.saturating_mul(size) <= allowance.comparisons;
        if is_plainly_bounded || self.walk(&self.root, arguments, 0, &mut allowance).is_some() {
            return Ok(());
        }
        Err("checking them against the tool's schema would take too much work; send less, or less deeply nested".into())
    }

    fn compare(&self, pattern: &str, text: &str, allowance: &mut Allowance) -> Option<()> {
        allowance.comparisons = allowance
            .comparisons
            .checked_sub(self.pattern_costs.get(pattern)?.on(text).max(1))?;
        Some(())
    }

    fn walk(&self, schema: &Value, value: &Value, nesting: usize, budget: &mut Allowance) -> Option<()> {
        let size = match value {
            Value::String(text) => text.len() / 8,
            Value::Array(items) => items.len(),
            Value::Object(members) => members.len(),
            _ => 0,
        };
        if nesting >= MAX_NESTING {
            return None;
        }
        budget.steps = budget.steps.checked_sub(1 + size + listed_values(schema) / 8)?;
        if let (Some(pattern), Some(text)) = (schema["pattern"].as_str(), value.as_str()) {
            self.compare(pattern, text, budget)?;
        }
        for _ in 0..passes(schema) {
            for part in under(schema, &IN_PLACE).chain(self.target(schema).ok()?) {
                self.walk(part, value, nesting + 1, budget)?;
            }
            for (key, member) in value.as_object().into_iter().flatten() {
                if let Some(part) = schema["properties"].get(key) {
                    self.walk(part, member, nesting + 1, budget)?;
                }
                for pattern in schema["patternProperties"]
                    .as_object()
                    .into_iter()
                    .flat_map(|named| named.keys())
                {
                    self.compare(pattern, key, budget)?;
                }
                if let Some(part) = schema.get("propertyNames") {
                    self.walk(part, &key.as_str().into(), nesting + 1, budget)?;
                }
            }
            for part in under(schema, &EVERY_CHILD) {
                let items = value.as_array().into_iter().flatten();
                let members = value.as_object().into_iter().flat_map(|members| members.values());
                for child in items.chain(members) {
                    self.walk(part, child, nesting + 1, budget)?;
                }
            }
        }
        Some(())
    }
}
