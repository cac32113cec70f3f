//! Rate limits.

#[cfg_attr(not(feature = "rate-limits"), path = "rate/no_limiter.rs")]
mod limiter;

use std::fmt;
use std::num::NonZeroU32;
use std::str::FromStr;
use std::time::Duration;

pub(crate) use limiter::Limiter;
use serde::{Deserialize, Serialize};

use crate::error::Error;

/// How many requests may come in how long, such as `100/s`. That many may come at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    count: NonZeroU32,
    period: Duration,
}

impl Rate {
    /// For each address: bursts of 100, then 20 a second.
    const ANONYMOUS: Self = Self {
        count: NonZeroU32::new(100).unwrap(),
        period: Duration::from_secs(5),
    };
    /// For each user of an outside issuer: bursts of 500, then 100 a second.
    const USER: Self = Self {
        count: NonZeroU32::new(500).unwrap(),
        period: Duration::from_secs(5),
    };
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parse = || {
            let (count, period) = text.split_once('/')?;
            let period = period.trim().to_lowercase();
            let period = humantime::parse_duration(&period)
                .or_else(|_| humantime::parse_duration(&format!("1{period}")))
                .ok()?;
            let count: NonZeroU32 = count.trim().parse().ok()?;
            (period.as_secs() <= 366 * 86400 && !(period / count.get()).is_zero()).then_some(Self { count, period })
        };
        parse()
            .ok_or_else(|| Error::invalid_value(format!("`{text}` is not a rate such as 100/s, 600/min or 5000/day")))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let period = humantime::format_duration(self.period).to_string();
        write!(
            formatter,
            "{}/{}",
            self.count,
            period
                .strip_prefix('1')
                .filter(|unit| unit.chars().all(char::is_alphabetic))
                .unwrap_or(&period)
        )
    }
}

impl TryFrom<String> for Rate {
    type Error = Error;

    fn try_from(text: String) -> Result<Self, Error> {
        text.parse()
    }
}

impl From<Rate> for String {
    fn from(rate: Rate) -> Self {
        rate.to_string()
    }
}
