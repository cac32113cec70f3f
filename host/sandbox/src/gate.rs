//! What every capability asks before it acts.

use std::sync::{Arc, Weak};
use std::time::Duration;

use bytesize::ByteSize;
use parking_lot::{Mutex, MutexGuard};

use crate::capability::logging::Log;
use crate::disk_thread::DiskThread;
use crate::instance::Instance;
use crate::pool::Pools;
use crate::{Activity, Attempt, Authority, Budgets, Call, Code, EffectLog, Failure, Lease, Outcome, Owner, Settings};

/// The rights and budgets of whichever call an instance is serving.
///
/// Streams and requests outlive the call that opened them, so they ask here at each use.
pub(crate) struct Gate {
    pub settings: Arc<Settings>,
    /// A command goes on between calls, so it may read a response that an earlier one asked for.
    pub is_a_command: bool,
    /// Only an instance with folders has one.
    pub disk_thread: Option<DiskThread>,
    /// This lease stays empty. Each memory lease of the plugin and its caller is made as its sibling.
    pub memory: Lease,
    descriptors: Lease,
    pools: Arc<Pools>,
    call: Mutex<CallState>,
}

#[derive(Default)]
pub(crate) struct CallState {
    /// This number changes whenever a call starts or ends.
    pub serial: u64,
    effects: Option<Arc<EffectLog>>,
    is_kept_to_private_folders: bool,
    authority: Option<Arc<dyn Authority>>,
    /// The calls that a command serves beside that of `authority`.
    earlier_readers: Vec<Weak<dyn Authority>>,
    pub file_bytes: u64,
    pub denial: Option<Failure>,
    pub log: Log,
}

impl Gate {
    pub fn new(settings: Arc<Settings>, caller: Arc<str>, code: &Code) -> Arc<Self> {
        let pools = code.sandbox.pools.clone();
        let plugin = &settings.name;
        let owners = [
            Owner::Plugin(plugin.clone()),
            Owner::PluginForCaller(plugin.clone(), caller.clone()),
            Owner::Caller(caller),
        ];
        let memory = pools.budgets.memory.lease(&owners);
        let descriptors = pools.budgets.descriptors.lease(&owners);
        Arc::new(Self {
            disk_thread: (!settings.grants.dirs.is_empty()).then(DiskThread::default),
            settings,
            is_a_command: code.is_a_command(),
            memory,
            descriptors,
            pools,
            call: Mutex::default(),
        })
    }

    pub fn call(&self) -> MutexGuard<'_, CallState> {
        self.call.lock()
    }

    pub fn budgets(&self) -> &Budgets {
        &self.pools.budgets
    }

    /// Ends one call, returns what came of it, and starts the next, if any.
    pub fn switch_call(&self, next: Option<&mut Call>) -> CallState {
        let mut state = self.call();
        let is_kept_to_private_folders = next.as_ref().is_some_and(|call| call.is_kept_to_private_folders);
        let (effects, authority) = match next {
            Some(call) => (call.effects.take(), call.authority.take()),
            None => (None, None),
        };
        let next = CallState {
            serial: state.serial + 1,
            effects,
            is_kept_to_private_folders,
            log: Log::of_call(authority.clone()),
            authority,
            ..CallState::default()
        };
        let mut ended = std::mem::replace(&mut *state, next);
        ended.log.flush(&self.settings);
        ended
    }

    /// Adds a call to those that only read, of which a command serves several at once.
    pub fn join_readers(&self, authority: Option<Arc<dyn Authority>>, is_the_first: bool) {
        let mut state = self.call();
        let earlier = std::mem::replace(&mut state.authority, authority.clone());
        if is_the_first {
            state.denial = None;
            state.earlier_readers.clear();
            state.log = Log::of_call(authority);
        } else {
            state.earlier_readers.retain(|reader| reader.strong_count() > 0);
            state.earlier_readers.extend(earlier.as_ref().map(Arc::downgrade));
            state.log.forget_call();
        }
    }

    /// Notes something for the running call. A command may be acting for any of its readers, so each of them gets it.
    pub fn note(&self, note: impl Fn(&Activity)) {
        let state = self.call();
        let earlier = state.earlier_readers.iter().filter_map(Weak::upgrade);
        for authority in earlier.chain(state.authority.clone()) {
            note(authority.activity());
        }
    }

    /// Takes back the right to write, and keeps the denial for whoever explains the call's end.
    pub fn end_writing(&self) {
        let denial = self.switch_call(None).denial;
        self.call().denial = denial;
    }

    /// Logs a refusal, and keeps it for the call's result.
    pub fn deny(&self, denial: Failure) -> Failure {
        let mut state = self.call();
        if state.denial.as_ref() != Some(&denial) {
            state.log.denial(&self.settings, &denial);
            state.denial = Some(denial.clone());
        }
        denial
    }

    pub fn is_writable(&self) -> bool {
        let call = self.call();
        call.effects.is_some() && !call.is_kept_to_private_folders
    }

    pub fn may_change_private_folders(&self) -> bool {
        self.call().effects.is_some()
    }

    pub fn authority(&self) -> Option<Arc<dyn Authority>> {
        self.call().authority.clone()
    }

    /// Fails if the call has lost a right since it started. Every use of a capability begins with this.
    pub async fn confirm(&self) -> Result<(), Failure> {
        let Some(authority) = self.authority() else {
            return Ok(());
        };
        authority.confirm().await.map_err(|revocation| self.deny(revocation))
    }

    /// Like [`Self::confirm`], for a use of files, which may then block.
    pub async fn confirm_for_files(&self) -> Result<(), Failure> {
        self.confirm().await?;
        self.enter_disk_thread().await;
        Ok(())
    }

    pub async fn enter_disk_thread(&self) {
        if let Some(thread) = &self.disk_thread {
            thread.enter().await;
        }
    }

    pub fn ask_for_disk_thread(&self) {
        if let Some(thread) = &self.disk_thread {
            thread.ask();
        }
    }

    pub fn may_block(&self) -> bool {
        self.disk_thread.as_ref().is_some_and(DiskThread::may_block)
    }

    /// Announces a change, which only a call that may write and has not ended can make.
    pub fn attempt(&self, what: &str) -> Result<Attempt, Failure> {
        let attempt = self.call().effects.as_ref().and_then(EffectLog::attempt);
        attempt.ok_or_else(|| self.deny(Failure::read_only(&self.settings.name, what)))
    }

    /// Grows `lease`, giving up idle instances if need be.
    pub fn take_memory(&self, lease: &Lease, bytes: u64) -> Result<(), Failure> {
        while !lease.grow(bytes) {
            if !self.pools.evict_largest(Instance::memory) {
                return Err(self.short_of_memory());
            }
        }
        Ok(())
    }

    pub fn short_of_memory(&self) -> Failure {
        let name = &self.settings.name;
        let total = ByteSize(self.budgets().memory.total());
        Failure::own(
            "BUSY",
            format!(
                "the host is busy: {name} or its caller has its share of the {total} of memory that plugins may use; \
                 try again later, or raise the host's `limits.memory` in toolyard.toml"
            ),
        )
    }

    /// Leases descriptors for the plugin and its caller.
    pub fn take_descriptors(&self, count: u64) -> Result<Lease, Failure> {
        let lease = self.descriptors.sibling();
        while !lease.grow(count) {
            if !self.pools.evict_largest(Instance::descriptors) {
                return Err(self.deny(Failure::short_of_descriptors(&self.settings.name)));
            }
        }
        Ok(lease)
    }
}

impl CallState {
    /// Joins a guest's result with what the host saw of the call.
    pub fn into_outcome<T>(self, result: Result<T, Failure>, time: Duration) -> Outcome<T> {
        match (result, self.denial) {
            (Err(mut failure), Some(denial)) => {
                if failure.code == Failure::GENERIC {
                    failure.code = denial.code.clone();
                }
                Outcome {
                    result: Err(failure.caused_by(": ", &denial)),
                    denial: None,
                    time,
                }
            }
            (result, denial) => Outcome { result, denial, time },
        }
    }
}
