//! The budget for refused calls. They cost a caller nothing, so past it they are only counted.

use std::collections::{BTreeMap, HashMap};
use std::time::{Duration, Instant};

/// How many refusals are journaled in full in one burst, and how often after that.
const FOR_EACH_CALLER: Quota = Quota {
    burst: 500,
    interval: Duration::from_secs(10),
};
const FOR_ALL: Quota = Quota {
    burst: 2000,
    interval: Duration::from_secs(2),
};
const MAX_NAMED_CALLERS: usize = 100;
const ANONYMOUS: &str = "(anonymous)";

struct Quota {
    burst: u32,
    interval: Duration,
}

/// A token bucket, kept as the time at which it will be full again.
#[derive(Default)]
struct Bucket(Option<Instant>);

impl Bucket {
    fn take(&mut self, quota: &Quota, now: Instant) -> bool {
        let full_at = self.0.unwrap_or(now).max(now) + quota.interval;
        let has_a_token = full_at - now <= quota.interval * quota.burst;
        if has_a_token {
            self.0 = Some(full_at);
        }
        has_a_token
    }
}

#[derive(Default)]
pub(crate) struct Refusals {
    for_each_caller: HashMap<String, Bucket>,
    for_all: Bucket,
    /// How many refusals were past the budget, since the count was last journaled.
    pub count: u64,
    by_caller: BTreeMap<String, u64>,
}

impl Refusals {
    /// Says whether this refusal gets an entry of its own, and counts it if not.
    pub fn admit(&mut self, user: Option<&str>, now: Instant) -> bool {
        let user = toolyard_protocol::json::excerpt(user.unwrap_or(ANONYMOUS), 128).to_owned();
        let own = self.for_each_caller.entry(user.clone()).or_default();
        if own.take(&FOR_EACH_CALLER, now) && self.for_all.take(&FOR_ALL, now) {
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
        let now = Instant::now();
        self.for_each_caller
            .retain(|_, bucket| bucket.0.is_some_and(|full_at| full_at > now));
        (std::mem::take(&mut self.count), std::mem::take(&mut self.by_caller))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_caller_gets_a_burst_and_then_one_entry_for_each_interval() {
        let mut refusals = Refusals::default();
        let start = Instant::now();
        let mut admitted = |user, seconds| {
            (0..600)
                .filter(|_| refusals.admit(Some(user), start + Duration::from_secs(seconds)))
                .count()
        };
        assert_eq!(
            [
                admitted("ada", 0),
                admitted("ada", 9),
                admitted("ada", 30),
                admitted("bob", 30)
            ],
            [500, 0, 3, 500]
        );
        assert_eq!(
            refusals.take(),
            (1397, [("ada".into(), 1297), ("bob".into(), 100)].into())
        );
    }

    #[test]
    fn many_callers_together_are_held_to_the_shared_budget() {
        let mut refusals = Refusals::default();
        let now = Instant::now();
        assert_eq!(
            (0..5000)
                .filter(|user| refusals.admit(Some(&user.to_string()), now))
                .count(),
            2000
        );
        assert_eq!(refusals.take().1.len(), MAX_NAMED_CALLERS);
    }
}
