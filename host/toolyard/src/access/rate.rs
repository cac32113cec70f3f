use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::num::NonZeroU32;
use std::str::FromStr;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use serde::{Deserialize, Serialize};

use crate::Error;

/// How many requests may come in how long, such as `100/s`. That many may come at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rate {
    count: NonZeroU32,
    period: Duration,
}

impl Rate {
    /// For each address: bursts of 100, then 20 a second.
    pub(crate) const ANONYMOUS: Self = Self { count: NonZeroU32::new(100).unwrap(), period: Duration::from_secs(5) };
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
        parse().ok_or_else(|| Error::Invalid(format!("`{text}` is not a rate such as 100/s, 600/min or 5000/day")))
    }
}

impl fmt::Display for Rate {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let period = humantime::format_duration(self.period).to_string();
        write!(
            formatter,
            "{}/{}",
            self.count,
            period.strip_prefix('1').filter(|unit| unit.chars().all(char::is_alphabetic)).unwrap_or(&period)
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

/// Holds one caller, or each address, to a rate.
pub(crate) struct Limiter {
    buckets: DefaultKeyedRateLimiter<Option<IpAddr>>,
    is_per_address: bool,
    checks: AtomicUsize,
}

impl Limiter {
    pub fn new(rate: Rate, is_per_address: bool) -> Self {
        let quota = Quota::with_period(rate.period / rate.count.get())
            .expect("parsing refuses a zero interval")
            .allow_burst(rate.count);
        Self { buckets: RateLimiter::keyed(quota), is_per_address, checks: AtomicUsize::new(0) }
    }

    /// Counts one request, or says how long to wait.
    pub fn check(&self, address: Option<IpAddr>) -> Result<(), Duration> {
        if self.is_per_address && self.checks.fetch_add(1, Relaxed).is_multiple_of(10_000) {
            self.buckets.retain_recent();
        }
        let key = address.filter(|_| self.is_per_address).map(|address| match address.to_canonical() {
            // One subscriber holds a whole /64.
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        });
        self.buckets.check_key(&key).map_err(|until| until.wait_time_from(self.buckets.clock().now()))
    }
}
