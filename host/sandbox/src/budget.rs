//! Sharing one resource, such as memory, among plugins and callers.
//!
//! An owner may hold only a multiple of what is still free. One owner alone can therefore use most
//! of a budget, and however many compete, something is left for the next to come.

use std::collections::HashMap;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;

/// Whose share a lease counts against.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owner {
    /// A plugin, which may hold two thirds of what the others leave.
    Plugin(Arc<str>),
    /// A caller of plugins, who may hold eight ninths. That is more than a plugin, so that one
    /// greedy plugin does not use up the share of the only caller.
    Caller(Arc<str>),
    /// A plugin and one of its callers together, who may hold three fifths. That is less than the
    /// plugin may, so that one greedy caller leaves some of the plugin's share to the others.
    PluginForCaller(Arc<str>, Arc<str>),
    /// The holder of a connection, who may hold two thirds.
    Client(Arc<str>),
}

impl Owner {
    /// How many halves of the free amount this owner may hold.
    fn weight(&self) -> u64 {
        match self {
            Self::Plugin(_) | Self::Client(_) => 4,
            Self::PluginForCaller(..) => 3,
            Self::Caller(_) => 16,
        }
    }
}

/// A fixed amount of something.
pub struct Budget {
    total: u64,
    used: AtomicU64,
    accounts: Mutex<HashMap<Owner, Weak<Account>>>,
}

struct Account {
    weight: u64,
    held: AtomicU64,
}

impl Budget {
    /// A budget with nothing taken.
    pub fn new(total: u64) -> Arc<Self> {
        Arc::new(Self {
            total,
            used: AtomicU64::new(0),
            accounts: Mutex::default(),
        })
    }

    /// How much there is in all.
    pub fn total(&self) -> u64 {
        self.total
    }

    /// Whether more than half is taken, so that nothing should be kept only in case it is needed.
    pub fn is_tight(&self) -> bool {
        self.used.load(Relaxed) > self.total / 2
    }

    /// An empty lease that counts against each of `owners`.
    pub fn lease(self: &Arc<Self>, owners: &[Owner]) -> Lease {
        let mut accounts = self.accounts.lock();
        if accounts.len() == accounts.capacity() {
            accounts.retain(|_, account| account.strong_count() > 0);
            // Reserving room for as many accounts again keeps these sweeps rare.
            let live = accounts.len();
            accounts.reserve(live);
        }
        let open = |owner: &Owner| {
            let known = accounts.entry(owner.clone()).or_default();
            known.upgrade().unwrap_or_else(|| {
                let account = Arc::new(Account {
                    weight: owner.weight(),
                    held: AtomicU64::new(0),
                });
                *known = Arc::downgrade(&account);
                account
            })
        };
        Lease {
            budget: self.clone(),
            accounts: owners.iter().map(open).collect(),
            amount: AtomicU64::new(0),
        }
    }
}

/// A part of a budget, which goes back when this is dropped.
pub struct Lease {
    budget: Arc<Budget>,
    accounts: Arc<[Arc<Account>]>,
    amount: AtomicU64,
}

impl Lease {
    /// Another empty lease of the same owners.
    pub fn sibling(&self) -> Self {
        Self {
            budget: self.budget.clone(),
            accounts: self.accounts.clone(),
            amount: AtomicU64::new(0),
        }
    }

    /// How much this lease holds.
    pub fn amount(&self) -> u64 {
        self.amount.load(Relaxed)
    }

    fn counters(&self) -> impl Iterator<Item = &AtomicU64> {
        [&self.amount, &self.budget.used]
            .into_iter()
            .chain(self.accounts.iter().map(|account| &account.held))
    }

    /// Takes `amount` more, unless an owner would then have more than its share.
    #[must_use]
    pub fn grow(&self, amount: u64) -> bool {
        if !self.has_room_for(amount) {
            return false;
        }
        self.overdraw(amount);
        // Another thread may have taken the same room meanwhile.
        let fits = self.has_room_for(0);
        if !fits {
            self.shrink(amount);
        }
        fits
    }

    /// Takes `amount` more in any case, for what exists already. Its owners then get nothing further.
    pub fn overdraw(&self, amount: u64) {
        for counter in self.counters() {
            counter.fetch_add(amount, Relaxed);
        }
    }

    /// Gives back `amount` of what this lease holds.
    pub fn shrink(&self, amount: u64) {
        for counter in self.counters() {
            counter.fetch_sub(amount, Relaxed);
        }
    }

    /// Whether every owner would be within its share with `amount` more.
    pub fn has_room_for(&self, amount: u64) -> bool {
        let Some(free) = self
            .budget
            .total
            .checked_sub(self.budget.used.load(Relaxed).saturating_add(amount))
        else {
            return false;
        };
        self.accounts
            .iter()
            .all(|account| account.held.load(Relaxed) + amount <= free.saturating_mul(account.weight) / 2)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if self.amount() > 0 {
            self.shrink(self.amount());
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::prelude::*;

    use super::*;

    fn take_all(budget: &Arc<Budget>, owners: &[Owner]) -> Lease {
        let lease = budget.lease(owners);
        while lease.grow(1) {}
        lease
    }

    #[test]
    fn each_greedy_owner_leaves_room_for_the_next() {
        let budget = Budget::new(2700);
        let caller = Owner::Caller("local".into());
        let first = take_all(&budget, &[Owner::Plugin("a".into()), caller.clone()]);
        let second = take_all(&budget, &[Owner::Plugin("b".into()), caller.clone()]);
        let third = take_all(&budget, &[Owner::Plugin("c".into()), caller]);
        let other = take_all(&budget, &[Owner::Plugin("c".into()), Owner::Caller("other".into())]);
        assert_eq!(
            [&first, &second, &third, &other].map(Lease::amount),
            [1800, 600, 0, 200]
        );
    }

    #[test]
    fn a_greedy_caller_leaves_some_of_a_plugins_share() {
        let budget = Budget::new(3000);
        let owners = |caller: &str| {
            [
                Owner::Plugin("a".into()),
                Owner::PluginForCaller("a".into(), caller.into()),
            ]
        };
        let first = take_all(&budget, &owners("first"));
        let second = take_all(&budget, &owners("second"));
        assert_eq!([first.amount(), second.amount()], [1800, 200]);
    }

    #[test]
    fn no_order_of_leases_passes_the_total_or_loses_any_of_it() {
        let mut rng = StdRng::seed_from_u64(17);
        let budget = Budget::new(10_000);
        let mut leases = Vec::<Lease>::new();
        for _ in 0..20_000 {
            if rng.random_bool(0.4) && !leases.is_empty() {
                leases.swap_remove(rng.random_range(0..leases.len()));
            } else {
                let lease = budget.lease(&[Owner::Plugin(rng.random_range(0..50).to_string().into())]);
                if lease.grow(rng.random_range(0..800)) {
                    leases.push(lease);
                }
            }
            let held: u64 = leases.iter().map(Lease::amount).sum();
            assert!(held <= 10_000);
            assert_eq!(budget.used.load(Relaxed), held);
        }
    }
}
