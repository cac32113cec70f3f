//! One request to a server, from its sending to its answer.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::future::BoxFuture;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use toolyard_client::{Answer, Aside, Asides, Error, Request};
use toolyard_sandbox::{Attempt, Authority, Call, Failure};

use super::component::WriteLock;
use super::connection::lock_writes;
use super::pool::Slot;
use super::{Party, Proxy};

/// How many instances one call may find ended when its turn comes.
const MAX_STARTS: usize = 8;

/// A component's turn, and for a write the lock against the plugin's other instances.
type Lent = (toolyard_sandbox::Turn, Option<WriteLock>);

/// A request that a server has. Dropping this cancels it there.
pub(crate) struct Exchange {
    answer: BoxFuture<'static, Result<Answer, Error>>,
    /// The answer, while asides that came before it are still to be given out.
    arrived: Option<Result<Answer, Error>>,
    asides: Option<mpsc::Receiver<Aside>>,
    slot: Arc<Slot>,
    is_kept: bool,
    started: Instant,
    is_long_running: bool,
    became_a_task: CancellationToken,
    /// What is left of its time. Waiting for the client's answer to a question takes none.
    time_left: Duration,
    /// It is a component's write that has not been answered.
    is_an_open_write: bool,
    /// A request that waits for its client to come back has none.
    turn: Option<Turn>,
}

/// What an exchange holds for the one request of the client's that attends to it.
struct Turn {
    /// This comes first, so that a component has lost the call's rights before the next call gets its turn.
    lent: Option<Lent>,
    _permit: OwnedSemaphorePermit,
    /// The host cannot see what any other server changes, so this is settled only if the server ran nothing.
    attempt: Option<Attempt>,
    authority: Option<Arc<dyn Authority>>,
}

impl Turn {
    async fn take(permit: OwnedSemaphorePermit, lent: Option<Lent>, call: Call) -> Result<Self, Failure> {
        call.start().await?;
        let authority = call.authority.clone();
        let mut attempt = None;
        match &lent {
            Some((turn, _)) => turn.lend(call),
            None => attempt = call.effects.as_ref().and_then(|effects| effects.attempt()),
        }
        Ok(Self {
            lent,
            _permit: permit,
            attempt,
            authority,
        })
    }
}

pub(crate) enum Step {
    Aside(Aside),
    /// The server has made a task of it. [`Proxy::allow_task_time`] is to be called.
    BecameATask,
    /// The server has answered, or its time has run out. [`Proxy::conclude`] says how.
    Over,
}

/// How a request to a server ended.
pub(crate) enum Ended {
    /// With this answer, and what a process was refused on the way to it.
    Answered(Answer, Option<Failure>),
    /// With this error, and the same in words.
    Refused(Box<Error>, Failure),
    Failed(Failure),
}

impl Drop for Exchange {
    /// A server cannot be made to give up one call, so losing a right in the middle of one ends it. So does leaving a
    /// component's write unfinished, which it would otherwise carry on with the rights of the next.
    fn drop(&mut self) {
        let authority = self.turn.as_ref().and_then(|turn| turn.authority.as_ref());
        if self.is_an_open_write || authority.is_some_and(|authority| authority.check().is_err()) {
            self.slot.connected().kill();
        }
    }
}

impl Exchange {
    /// Waits for what the server sends next. Nothing is lost if this future is dropped.
    pub async fn next(&mut self, is_timed: bool) -> Step {
        let Self {
            answer,
            arrived,
            asides,
            time_left,
            is_long_running,
            became_a_task,
            ..
        } = self;
        if arrived.is_none() {
            let limit = *time_left;
            let _charge = scopeguard::guard(Instant::now(), |began| {
                if is_timed {
                    *time_left = limit.saturating_sub(began.elapsed());
                }
            });
            tokio::select! {
                biased;
                outcome = answer => *arrived = Some(outcome),
                () = became_a_task.cancelled(), if !*is_long_running => return Step::BecameATask,
                () = async { tokio::time::sleep(limit).await }, if is_timed => return Step::Over,
                Some(aside) = async { asides.as_mut()?.recv().await } => return Step::Aside(aside),
            }
        }
        let earlier = asides.as_mut().and_then(|asides| asides.try_recv().ok());
        earlier.map_or(Step::Over, Step::Aside)
    }

    /// Whether the server has answered, so that its questions no longer stand.
    pub fn has_an_answer(&self) -> bool {
        self.arrived.is_some()
    }

    /// Lets another call run while this one waits for its client to come back.
    pub(super) fn give_up_turn(&mut self) {
        self.turn = None;
    }
}

impl Proxy {
    /// Waits until a component can be lent the call's rights. Any other server needs no turn.
    async fn wait_for_turn(&self, slot: &Slot, call: &Call) -> Result<Option<Lent>, Failure> {
        let Some((command, launcher)) = slot.connected().command().zip(self.component()) else {
            return Ok(None);
        };
        let patience = self.limits.time_for(call.is_long_running);
        let busy = |_| {
            Failure::own(
                "BUSY",
                format!(
                    "{} is busy: an earlier call did not end in time; try again later",
                    self.name
                ),
            )
        };
        let turn = timeout(patience, command.turn(call.effects.is_some()))
            .await
            .map_err(busy)?;
        if !turn.writes() {
            return Ok(Some((turn, None)));
        }
        let lock = Some(Box::pin(lock_writes(launcher, patience)).await?);
        Ok(Some((turn, lock)))
    }

    /// The party's slot, and the call's turn with it.
    async fn ready_slot(
        &self,
        party: &Party,
        call: &Call,
        tool: Option<&str>,
    ) -> Result<(Arc<Slot>, Option<Lent>), Failure> {
        let mut tries_left = MAX_STARTS;
        loop {
            let slot = self.slot_for(party, call.effects.is_some()).await?;
            if let Some(definitions) = self.definitions() {
                slot.connected().check_tools(definitions, tool).await?;
            }
            let lent = self.wait_for_turn(&slot, call).await?;
            tries_left -= 1;
            // The call before may have ended the instance.
            if lent.is_none() || slot.connected().client.is_open() || tries_left == 0 {
                return Ok((slot, lent));
            }
        }
    }

    /// Starts a request, within the plugin's limits. `tool` is the tool that it calls, if it does.
    pub async fn begin(
        &self,
        party: &Party,
        mut call: Call,
        tool: Option<&str>,
        mut request: Request,
    ) -> Result<Exchange, Failure> {
        let permit = self.admit(&mut call).await?;
        let (slot, lent) = self.ready_slot(party, &call, tool).await?;
        request.log_level.take_if(|_| self.exits_at_a_log_level.load(Relaxed));
        let has_asides = request.wants_progress
            || request.log_level.is_some()
            || request.takes_a_task
            || party.abilities.can_be_asked();
        let (sender, asides) = has_asides.then(Asides::channel).unzip();
        request.asides = sender;
        request.abilities = party.abilities;
        request.takes_a_task |= call.is_long_running;
        request.forwarded = call.forwarded.take();
        let is_long_running = call.is_long_running;
        let time_left = self.limits.time_for(is_long_running).saturating_sub(call.time_spent);
        let turn = Turn::take(permit, lent, call).await?;
        Ok(Exchange {
            is_an_open_write: turn.lent.as_ref().is_some_and(|(turn, _)| turn.writes()),
            turn: Some(turn),
            became_a_task: request.became_a_task.clone(),
            answer: Box::pin(slot.connected().client.clone().call(request)),
            arrived: None,
            asides,
            is_kept: self.key_for(party).is_some(),
            slot,
            started: Instant::now(),
            is_long_running,
            time_left,
        })
    }

    /// Gives an exchange the time limit of a task, in place of a call's.
    pub fn allow_task_time(&self, exchange: &mut Exchange) {
        let spent = self.limits.time - exchange.time_left;
        exchange.time_left = self.limits.task_time.saturating_sub(spent);
        exchange.is_long_running = true;
    }

    /// Takes up an exchange again for the request that its client has come back with.
    pub async fn resume(&self, exchange: &mut Exchange, mut call: Call) -> Result<(), Failure> {
        let permit = self.admit(&mut call).await?;
        let lent = self.wait_for_turn(&exchange.slot, &call).await?;
        exchange.turn = Some(Turn::take(permit, lent, call).await?);
        Ok(())
    }

    /// Says how an exchange that is over has ended, and how much of its time limit it has used.
    pub async fn conclude(&self, mut exchange: Exchange, party: &Party) -> (Ended, Duration) {
        let time = self.limits.time_for(exchange.is_long_running) - exchange.time_left;
        let mut turn = exchange.turn.take();
        exchange.is_an_open_write &= exchange.arrived.is_none();
        let outcome = exchange.arrived.take();
        let slot = exchange.slot.clone();
        let Exchange {
            started,
            is_kept,
            is_long_running,
            ..
        } = exchange;
        // This tells a server that has run out of time to stop.
        drop(exchange);
        let connection = slot.connected();
        let ended = match outcome {
            Some(Ok(Answer::Complete(result))) => {
                self.links.note_those_in(&result, &party.caller);
                let denial = connection.denial_in(&result, started);
                Ended::Answered(Answer::Complete(result), denial)
            }
            Some(Ok(questions)) => Ended::Answered(questions, None),
            Some(Err(error)) => {
                self.exits_at_a_log_level
                    .fetch_or(matches!(error, Error::ExitedAtLogLevel), Relaxed);
                if let Some(attempt) = turn
                    .as_mut()
                    .and_then(|turn| turn.attempt.take())
                    .filter(|_| error.was_never_run())
                {
                    attempt.settle(false);
                }
                let failure = Box::pin(connection.explain(error.clone(), started)).await;
                Ended::Refused(Box::new(error), failure)
            }
            None => {
                self.pool.discard(&slot);
                let failure = self.limits.timeout(&self.name, is_long_running);
                tracing::warn!(server = &*self.name, "{failure}");
                Ended::Failed(connection.with_denial(failure, started))
            }
        };
        drop(turn);
        slot.note_use();
        if !is_kept {
            Box::pin(connection.stop()).await;
        }
        (ended, time)
    }
}
