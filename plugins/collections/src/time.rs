//! Times as applications store them in SQLite, which has no type for them.

use indexmap::IndexMap;
use jiff::Timestamp;
use jiff::fmt::temporal::Pieces;
use jiff::tz::Offset;
use toolyard_sdk::sql::Value as Cell;

pub const HOUR: i64 = 3_600_000_000;
pub const DAY: i64 = 24 * HOUR;
const JULIAN_DAY_OF_1970: f64 = 2_440_587.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Time {
    /// Microseconds since 1970, in UTC.
    pub micros: i64,
    /// The offset that it was written with.
    offset: Offset,
}

impl Time {
    pub fn at(micros: i64) -> Self {
        Self {
            micros,
            offset: Offset::UTC,
        }
    }

    /// Reads a date, or a date and a time. Without an offset it is in UTC.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        if text.get(4..5) != Some("-") || text.len() > 48 {
            return None;
        }
        let text = text.replace(" +", "+").replace(" -", "-").replace(" UTC", "Z");
        let pieces = Pieces::parse(&text)
            .ok()
            .filter(|pieces| pieces.time_zone_annotation().is_none())?;
        let offset = pieces.to_numeric_offset().unwrap_or(Offset::UTC);
        let local = pieces.date().to_datetime(pieces.time().unwrap_or_default());
        // The last day of 9999 is a common "never", and lies past the library's last timestamp.
        let since_1970 = local.duration_since(jiff::civil::date(1970, 1, 1).into());
        Some(Self {
            micros: (since_1970.as_micros() - i128::from(offset.seconds()) * 1_000_000) as i64,
            offset,
        })
    }

    pub fn now() -> Self {
        Self::at(Timestamp::now().as_microsecond())
    }

    fn local(self, offset: Offset) -> jiff::civil::DateTime {
        let since_1970 =
            jiff::SignedDuration::from_micros(self.micros.saturating_add(i64::from(offset.seconds()) * 1_000_000));
        jiff::civil::DateTime::from(jiff::civil::date(1970, 1, 1)).saturating_add(since_1970)
    }

    /// Such as `2027-01-31T09:00:00Z`.
    pub fn in_utc(self) -> String {
        format!("{}Z", self.local(Offset::UTC))
    }

    /// Such as `2027-01-31 09`.
    pub fn date_and_hour(self, separator: char) -> String {
        format!("{}{separator}{:02}", self.date(), self.local(Offset::UTC).hour())
    }

    pub fn date(self) -> String {
        self.local(Offset::UTC).date().to_string()
    }
}

/// What a stored number counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Unit {
    JulianDays,
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

impl Unit {
    /// Guesses the unit from a number's size. For times from 1973 to the year 5000, the units' ranges do not overlap.
    pub fn of(number: f64) -> Self {
        match number.abs() {
            2e6..3e6 if number > 0.0 => Self::JulianDays,
            ..1e11 => Self::Seconds,
            ..1e14 => Self::Milliseconds,
            ..1e17 => Self::Microseconds,
            _ => Self::Nanoseconds,
        }
    }

    pub fn read(self, cell: &Cell) -> Option<Time> {
        Some(Time::at(match (self, cell) {
            (Self::Microseconds, Cell::Integer(count)) => *count,
            (Self::Nanoseconds, Cell::Integer(count)) => count / 1000,
            (Self::JulianDays, _) => (((number(cell)? - JULIAN_DAY_OF_1970) * 86_400_000.0).round() * 1000.0) as i64,
            _ => (number(cell)? * self.micros()).round() as i64,
        }))
    }

    fn micros(self) -> f64 {
        match self {
            Self::JulianDays => DAY as f64,
            Self::Seconds => 1e6,
            Self::Milliseconds => 1e3,
            Self::Microseconds => 1.0,
            Self::Nanoseconds => 1e-3,
        }
    }

    /// The time as a count, with a fraction if it needs one.
    pub fn count(self, Time { micros, .. }: Time) -> Cell {
        match self {
            Self::JulianDays => Cell::Real(micros as f64 / self.micros() + JULIAN_DAY_OF_1970),
            Self::Nanoseconds => Cell::Integer(micros.saturating_mul(1000)),
            _ if micros % self.micros() as i64 == 0 => Cell::Integer(micros / self.micros() as i64),
            _ => Cell::Real(micros as f64 / self.micros()),
        }
    }

    /// SQL for the microseconds that a count stands for.
    pub fn in_sql(self, count: &str) -> String {
        match self {
            Self::JulianDays => format!("CAST(round(({count} - {JULIAN_DAY_OF_1970}) * 86400000) AS INTEGER) * 1000"),
            Self::Nanoseconds => format!("{count} / 1000"),
            _ => format!("CAST({count} * {} AS INTEGER)", self.micros()),
        }
    }
}

pub fn number(cell: &Cell) -> Option<f64> {
    match cell {
        Cell::Integer(integer) => Some(*integer as f64),
        Cell::Real(real) => Some(*real),
        _ => None,
    }
}

/// How a column's times are written.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Form {
    Count(Unit),
    Date,
    Text {
        /// Between the date and the time.
        separator: char,
        /// The digits of a second's fraction. None means six, and no fraction for a whole second.
        digits: Option<usize>,
        /// What follows the time, such as `Z`. None means the offset that it came with.
        zone: Option<String>,
    },
}

/// The form in which SQLite's own functions, Django and Rails write a time.
pub const USUAL_FORM: Form = Form::Text {
    separator: ' ',
    digits: None,
    zone: Some(String::new()),
};

impl Form {
    /// The form that most of these values have. In a tie, the first wins.
    pub fn of(values: &[Cell]) -> Option<Self> {
        let largest = values
            .iter()
            .filter_map(number)
            .max_by(|a, b| a.abs().total_cmp(&b.abs()));
        let form = |cell: &Cell| match cell {
            Cell::Text(text) => Self::of_text(text),
            Cell::Integer(_) | Cell::Real(_) => largest.map(Unit::of).map(Self::Count),
            _ => None,
        };
        let mut forms: Vec<Self> = values.iter().filter_map(form).collect();
        // Text has many forms, which must not let a few numbers outvote it.
        let is_a_count = |form: &Self| matches!(form, Self::Count(_));
        if 2 * forms.iter().filter(|form| is_a_count(form)).count() < forms.len() {
            forms.retain(|form| !is_a_count(form));
        }
        let mut counts = IndexMap::<Self, usize>::new();
        for form in forms {
            *counts.entry(form).or_default() += 1;
        }
        let (mut usual, _) = counts.into_iter().rev().max_by_key(|(_, count)| *count)?;
        // Django leaves out a fraction of zero, and SQLAlchemy writes it.
        if let Self::Text {
            digits: digits @ None, ..
        } = &mut usual
            && values
                .iter()
                .any(|cell| matches!(cell, Cell::Text(text) if text.contains(".000000")))
        {
            *digits = Some(6);
        }
        Some(usual)
    }

    fn of_text(text: &str) -> Option<Self> {
        let time = Time::parse(text)?;
        let Some(separator) = text.chars().nth(10) else {
            return Some(Self::Date);
        };
        let after_clock = text
            .get(11..)?
            .trim_start_matches(|character| matches!(character, '0'..='9' | ':'));
        let zone = after_clock.trim_start_matches(|character| matches!(character, '0'..='9' | '.'));
        let digits = (after_clock.len() - zone.len())
            .checked_sub(1)
            .filter(|digits| *digits != 6);
        Some(Self::Text {
            separator,
            digits,
            zone: (time.offset == Offset::UTC).then(|| zone.into()),
        })
    }

    /// Writes a time in this form, dropping finer parts as the application would. A date can hold only midnight.
    pub fn write(&self, time: Time) -> Option<Cell> {
        match self {
            Self::Count(unit) => Some(match unit.count(time) {
                Cell::Real(count) if *unit != Unit::JulianDays => Cell::Integer(count.floor() as i64),
                count => count,
            }),
            Self::Date => (time.micros % DAY == 0).then(|| Cell::Text(time.date())),
            Self::Text {
                separator,
                digits,
                zone,
            } => {
                let local = time.local(if zone.is_some() { Offset::UTC } else { time.offset });
                let digits = digits.unwrap_or(if local.subsec_nanosecond() == 0 { 0 } else { 6 });
                let minutes = time.offset.seconds() / 60;
                let own = || {
                    format!(
                        "{}{:02}:{:02}",
                        if minutes < 0 { '-' } else { '+' },
                        minutes.abs() / 60,
                        minutes.abs() % 60
                    )
                };
                let zone = zone.clone().unwrap_or_else(own);
                Some(Cell::Text(format!(
                    "{}{separator}{:.digits$}{zone}",
                    local.date(),
                    local.time()
                )))
            }
        }
    }

    /// Reads a stored value from a column that mostly has this form.
    pub fn read(&self, cell: &Cell) -> Option<Time> {
        match (self, cell) {
            (_, Cell::Text(text)) => Time::parse(text),
            (Self::Count(unit), _) => unit.read(cell),
            _ => Unit::of(number(cell)?).read(cell),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_is_written_as_the_other_rows_are_and_reads_back() {
        let text = |text: &str| Cell::Text(text.into());
        let time = Time::parse("2026-12-01T13:30:00+01:00").unwrap();
        for (other, written) in [
            (text("2020-01-02 03:04:05"), text("2026-12-01 12:30:00")),
            (text("2020-01-02 03:04:05.123456"), text("2026-12-01 12:30:00")),
            (text("2020-01-02 03:04:05.000000"), text("2026-12-01 12:30:00.000000")),
            (text("2020-01-02T03:04:05.120Z"), text("2026-12-01T12:30:00.000Z")),
            (
                text("2020-01-02 03:04:05.120 +00:00"),
                text("2026-12-01 12:30:00.000 +00:00"),
            ),
            (text("2020-01-02T03:04:05-05:00"), text("2026-12-01T13:30:00+01:00")),
            (Cell::Integer(1_600_000_000), Cell::Integer(1_796_128_200)),
            (Cell::Integer(1_600_000_000_000), Cell::Integer(1_796_128_200_000)),
        ] {
            let form = Form::of(&[other]).unwrap();
            assert_eq!(form.write(time), Some(written.clone()));
            assert_eq!(form.read(&written).unwrap().micros, time.micros);
        }
        assert_eq!(Form::of(&[text("2020-01-02")]).unwrap().write(time), None);
    }

    #[test]
    fn what_is_no_time_is_not_read_as_one() {
        for text in [
            "next tuesday",
            "2026-13-01",
            "2026-02-30",
            "20261201",
            "12:00",
            "2026-12-01 25:00",
        ] {
            assert_eq!(Time::parse(text), None, "{text}");
        }
        assert_eq!(
            Time::parse("9999-12-31 23:59:59").unwrap().in_utc(),
            "9999-12-31T23:59:59Z"
        );
    }
}
