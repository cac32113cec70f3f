use std::net::{IpAddr, Ipv6Addr};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use governor::clock::Clock;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};

use super::Rate;
use crate::error::Error;

/// Holds one caller, or each address, to a rate.
pub(crate) struct Limiter {
    buckets: DefaultKeyedRateLimiter<Option<IpAddr>>,
    is_per_address: bool,
    checks: AtomicUsize,
}

impl Limiter {
    /// For all requests with one key.
    pub fn for_key(rate: Rate) -> Result<Self, Error> {
        Ok(Self::new(rate, false))
    }

    /// For all tokens of one user of an outside issuer.
    pub fn for_user(rate: Option<Rate>) -> Result<Option<Self>, Error> {
        Ok(Some(Self::new(rate.unwrap_or(Rate::USER), false)))
    }

    /// For each address that anonymous requests come from.
    pub fn for_anonymous(rate: Option<Rate>) -> Result<Option<Self>, Error> {
        Ok(Some(Self::new(rate.unwrap_or(Rate::ANONYMOUS), true)))
    }

    fn new(rate: Rate, is_per_address: bool) -> Self {
        let quota = Quota::with_period(rate.period / rate.count.get())
            .expect("parsing refuses a zero interval")
            .allow_burst(rate.count);
        Self {
            buckets: RateLimiter::keyed(quota),
            is_per_address,
            checks: AtomicUsize::new(0),
        }
    }

    /// Counts one request, or says how long to wait.
    pub fn check(&self, address: Option<IpAddr>) -> Result<(), Duration> {
        if self.is_per_address && self.checks.fetch_add(1, Relaxed).is_multiple_of(10_000) {
            self.buckets.retain_recent();
        }
        let key = address
            .filter(|_| self.is_per_address)
            .map(|address| match address.to_canonical() {
                // One subscriber holds a whole /64.
                IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
                address => address,
            });
        self.buckets
            .check_key(&key)
            .map_err(|until| until.wait_time_from(self.buckets.clock().now()))
    }
}
