//! The budget for refused calls. They cost a caller nothing, so past it they are only counted.

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::time::Duration;

use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};

/// How many are journaled in full at once, and after that how often.
const FOR_EACH_CALLER: (u32, Duration) = (500, Duration::from_secs(10));
const FOR_ALL: (u32, Duration) = (2000, Duration::from_secs(2));
const MAX_NAMED_CALLERS: usize = 100;
const ANONYMOUS: &str = "(anonymous)";

pub(super) struct Refusals {
    for_each_caller: DefaultKeyedRateLimiter<String>,
    for_all: DefaultDirectRateLimiter,
    /// Those that were past the budget, since the count was last journaled.
    pub count: u64,
    by_caller: BTreeMap<String, u64>,
}

fn quota((burst, period): (u32, Duration)) -> Quota {
    Quota::with_period(period)
        .expect("the period is not zero")
        .allow_burst(NonZeroU32::new(burst).expect("nor is the burst"))
}

impl Default for Refusals {
    fn default() -> Self {
        Self {
            for_each_caller: RateLimiter::keyed(quota(FOR_EACH_CALLER)),
            for_all: RateLimiter::direct(quota(FOR_ALL)),
            count: 0,
            by_caller: BTreeMap::new(),
        }
    }
}

impl Refusals {
    /// Says whether this refusal gets an entry of its own, and counts it if not.
    pub fn admit(&mut self, user: Option<&str>) -> bool {
        let user = toolyard_protocol::json::excerpt(user.unwrap_or(ANONYMOUS), 128).to_owned();
        if self.for_each_caller.check_key(&user).is_ok() && self.for_all.check().is_ok() {
            return true;
        }
        self.count += 1;
        if self.by_caller.len() < MAX_NAMED_CALLERS || self.by_caller.contains_key(&user) {
            *self.by_caller.entry(user).or_default() += 1;
        }
        false
    }

    /// Hands over the counts, and starts them anew.
    pub fn take(&mut self) -> (u64, BTreeMap<String, u64>) {
        self.for_each_caller.retain_recent();
        (std::mem::take(&mut self.count), std::mem::take(&mut self.by_caller))
    }
}
