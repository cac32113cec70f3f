//! Exact decimals, which SQLite has no type for. They are kept as text, such as `-19.90`.

use std::cmp::Ordering;

use rusqlite::functions::{Aggregate, Context};
use rusqlite::types::ValueRef;
use rusqlite::{Connection, Error, Result};

/// Adds the collation `decimal` and the aggregate `decimal_sum`.
pub(super) fn install(sqlite: &Connection) -> Result<()> {
    sqlite.create_collation("decimal", compare)?;
    sqlite.create_aggregate_function("decimal_sum", 1, super::functions::flags(), Sum)
}

/// Whether it is below zero, and its digits before and after the point.
fn split(text: &str) -> (bool, &str, &str) {
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    (
        text.starts_with('-') && digits.contains(|digit| !matches!(digit, '0' | '.')),
        whole,
        fraction,
    )
}

fn compare(left: &str, right: &str) -> Ordering {
    let [(is_left_negative, left), (is_right_negative, right)] = [left, right].map(|text| {
        let (is_negative, whole, fraction) = split(text);
        let whole = whole.trim_start_matches('0');
        (is_negative, (whole.len(), whole, fraction.trim_end_matches('0')))
    });
    let by_size = if is_left_negative {
        right.cmp(&left)
    } else {
        left.cmp(&right)
    };
    is_right_negative.cmp(&is_left_negative).then(by_size)
}

/// A decimal as a whole number of its smallest unit: 19.90 is 1990 units with 2 places.
#[derive(Clone, Copy)]
struct Scaled {
    units: i128,
    places: u32,
}

impl Scaled {
    fn parse(text: &str) -> Option<Self> {
        let (is_negative, whole, fraction) = split(text);
        if whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let push = |units: i128, digit: char| units.checked_mul(10)?.checked_add(digit.to_digit(10)?.into());
        let units = whole.chars().chain(fraction.chars()).try_fold(0, push)?;
        Some(Self {
            units: if is_negative { -units } else { units },
            places: fraction.len().try_into().ok()?,
        })
    }

    fn add(self, other: Self) -> Option<Self> {
        let places = self.places.max(other.places);
        let units = |number: Self| number.units.checked_mul(10_i128.checked_pow(places - number.places)?);
        Some(Self {
            units: units(self)?.checked_add(units(other)?)?,
            places,
        })
    }

    fn text(self) -> String {
        let places = self.places as usize;
        let digits = format!("{:01$}", self.units.unsigned_abs(), places + 1);
        let (whole, fraction) = digits.split_at(digits.len() - places);
        [
            if self.units < 0 { "-" } else { "" },
            whole,
            if places > 0 { "." } else { "" },
            fraction,
        ]
        .concat()
    }
}

struct Sum;

impl Aggregate<Option<Scaled>, Option<String>> for Sum {
    fn init(&self, _: &mut Context) -> Result<Option<Scaled>> {
        Ok(None)
    }

    fn step(&self, call: &mut Context, total: &mut Option<Scaled>) -> Result<()> {
        let next = match call.get_raw(0) {
            ValueRef::Null => return Ok(()),
            ValueRef::Integer(integer) => Some(Scaled {
                units: integer.into(),
                places: 0,
            }),
            ValueRef::Real(real) => Scaled::parse(&real.to_string()),
            other => other.as_str().ok().and_then(Scaled::parse),
        };
        let sum = next.and_then(|next| total.unwrap_or(Scaled { units: 0, places: 0 }).add(next));
        let problem = "decimal_sum() takes plain decimals, whose sum has at most 38 digits";
        *total = Some(sum.ok_or_else(|| Error::UserFunctionError(problem.into()))?);
        Ok(())
    }

    fn finalize(&self, _: &mut Context, total: Option<Option<Scaled>>) -> Result<Option<String>> {
        Ok(total.flatten().map(Scaled::text))
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    #[test]
    fn decimals_compare_and_add_as_their_values_do() {
        let mut rng = StdRng::seed_from_u64(18);
        let mut random = || Scaled {
            units: rng.random_range(-1200..1200),
            places: rng.random_range(0..4),
        };
        let thousandths = |number: Scaled| number.units * 10_i128.pow(3 - number.places);
        for _ in 0..20_000 {
            let left = random();
            let right = random();
            let texts = (left.text(), right.text());
            assert_eq!(
                compare(&texts.0, &texts.1),
                thousandths(left).cmp(&thousandths(right)),
                "{texts:?}"
            );
            let sum = Scaled::parse(&texts.0)
                .unwrap()
                .add(Scaled::parse(&texts.1).unwrap())
                .unwrap();
            assert_eq!(thousandths(sum), thousandths(left) + thousandths(right), "{texts:?}");
        }
    }
}
