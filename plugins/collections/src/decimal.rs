//! Decimal numbers as text, without rounding.

/// Past this, an exponent would spell out more digits than any column holds.
const MAX_EXPONENT: u32 = 1000;

/// A number without its exponent or leading zeros.
pub struct Decimal {
    is_negative: bool,
    /// The digits before the point. It is empty for a number below one.
    pub whole: String,
    /// The digits after the point, with the trailing zeros that were written.
    pub fraction: String,
}

impl Decimal {
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (number, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let exponent = exponent
            .parse::<isize>()
            .ok()
            .filter(|power| power.unsigned_abs() <= MAX_EXPONENT as usize)?;
        let unsigned = number.strip_prefix(['-', '+']).unwrap_or(number);
        let (whole, fraction) = unsigned.split_once('.').unwrap_or((unsigned, ""));
        let digits = [whole, fraction].concat();
        if digits.is_empty() || !digits.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let point = whole.len() as isize + exponent;
        let zeros = |count: isize| "0".repeat(count.max(0) as usize);
        let padded = [zeros(-point), digits.clone(), zeros(point - digits.len() as isize)].concat();
        let (whole, fraction) = padded.split_at(point.max(0) as usize);
        Some(Self {
            is_negative: number.starts_with('-') && digits.contains(|digit| digit != '0'),
            whole: whole.trim_start_matches('0').into(),
            fraction: fraction.into(),
        })
    }

    pub fn without_trailing_zeros(mut self) -> Self {
        self.fraction.truncate(self.fraction.trim_end_matches('0').len());
        self
    }
}

impl std::fmt::Display for Decimal {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let sign = if self.is_negative { "-" } else { "" };
        let whole = if self.whole.is_empty() { "0" } else { &self.whole };
        write!(
            out,
            "{sign}{whole}{}{}",
            if self.fraction.is_empty() { "" } else { "." },
            self.fraction
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_number_has_one_plain_form() {
        for (written, plain) in [
            ("19.90", "19.90"),
            (" +007.5 ", "7.5"),
            ("-.5", "-0.5"),
            ("-0.0", "0.0"),
            ("1e3", "1000"),
            ("12.5E-3", "0.0125"),
            ("1.25e1", "12.5"),
        ] {
            assert_eq!(Decimal::parse(written).unwrap().to_string(), plain);
        }
        for other in ["", ".", "12,50", "1.2.3", "NaN", "--1", "1e", "1e9999", "0x10"] {
            assert!(Decimal::parse(other).is_none(), "{other}");
        }
    }
}
