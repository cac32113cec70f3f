//! A task on the host that runs it.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::future::BoxFuture;
use indexmap::IndexMap;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use toolyard_protocol::asking::Question;
use toolyard_protocol::json::excerpt;
use toolyard_protocol::tasks::Task;
use toolyard_protocol::{ErrorKind, Revision, RpcError};
use toolyard_sandbox::{Event, Failure, Observer};
use toolyard_store::Store;

use super::Tasks;
use super::rows::{self, Ending, Row};
use crate::caller::Caller;
use crate::token::random_text;

const LOOK_PERIOD: Duration = Duration::from_secs(1);
/// How long a task may go on once its host has begun to stop.
const GRACE: Duration = Duration::from_secs(2);
/// How often storing a task's end is tried, a second apart.
const MAX_TRIES: usize = 30;
const MAX_MESSAGE_CHARACTERS: usize = 500;

/// A call that may become a task. It does once it has passed every check.
pub(crate) struct RunningTask {
    id: String,
    tasks: Arc<Tasks>,
    store: Arc<dyn Store>,
    state: Mutex<State>,
    changed: Notify,
    has_started: CancellationToken,
    /// This is cancelled once its end has been stored.
    pub(super) ended: CancellationToken,
    crash: OnceLock<Failure>,
}

#[derive(Default)]
struct State {
    /// Tells the request that is waiting.
    announce: Option<oneshot::Sender<Task>>,
    message: Option<String>,
    questions: IndexMap<String, (Question, oneshot::Sender<Value>)>,
    /// How many questions it has asked, since no key may be used twice.
    asked: usize,
}

impl Tasks {
    /// Gives `None` on a host that can keep no tasks. The receiver hears if the call does become one.
    pub fn prepare(self: &Arc<Self>) -> Option<(Arc<RunningTask>, oneshot::Receiver<Task>)> {
        let (announce, announced) = oneshot::channel();
        let state = State {
            announce: Some(announce),
            ..State::default()
        };
        let task = Arc::new(RunningTask {
            id: random_text(),
            tasks: self.clone(),
            store: self.store.clone()?,
            state: Mutex::new(state),
            changed: Notify::new(),
            has_started: CancellationToken::new(),
            ended: CancellationToken::new(),
            crash: OnceLock::new(),
        });
        self.running.lock().insert(task.id.clone(), Arc::downgrade(&task));
        Some((task, announced))
    }
}

impl Drop for RunningTask {
    fn drop(&mut self) {
        self.tasks.running.lock().remove(&self.id);
    }
}

impl RunningTask {
    /// Stores the task, and has its request answered. If it cannot be stored, the request just goes on waiting.
    pub async fn start(&self, caller: &Caller, server: &str, tool: &str, request: &str) {
        let row = Row::new(&self.id, caller, server, tool, request);
        match rows::add(&*self.store, &row).await {
            Ok(true) => self.has_started.cancel(),
            Ok(false) => return,
            Err(error) => return tracing::warn!("a call of {tool} is not made a task: {error}"),
        }
        if let Some(announce) = self.state.lock().announce.take() {
            _ = announce.send(row.into_task());
        }
    }

    pub fn has_started(&self) -> bool {
        self.has_started.is_cancelled()
    }

    pub(super) fn wake(&self) {
        self.changed.notify_one();
    }

    /// Shows a question to whoever looks at the task, until they answer or this future is dropped.
    pub async fn ask(&self, name: &str, question: &Question) -> Option<Value> {
        let (sender, answer) = oneshot::channel();
        let key = {
            let mut state = self.state.lock();
            state.asked += 1;
            let key = format!("{}-{name}", state.asked);
            state.questions.insert(key.clone(), (question.clone(), sender));
            key
        };
        self.wake();
        scopeguard::defer! {
            self.state.lock().questions.shift_remove(&key);
            self.wake();
        }
        answer.await.ok()
    }

    /// Says how far it has come.
    pub fn set_message(&self, message: &str) {
        self.state.lock().message = Some(excerpt(message, MAX_MESSAGE_CHARACTERS).into());
    }

    /// A plugin that crashes, or a server that answers with an error, has given no result, so its task fails.
    pub fn note_crash(&self, crash: Failure) {
        self.crash.get_or_init(|| crash);
    }

    /// Runs the call. It gives the call's outcome unless the call has become a task, whose outcome is stored.
    pub async fn run(
        &self,
        call: impl Future<Output = Result<Vec<u8>, RpcError>>,
        closing: &CancellationToken,
    ) -> Option<Result<Vec<u8>, RpcError>> {
        let out_of_grace = async {
            closing.cancelled().await;
            self.has_started.cancelled().await;
            sleep(GRACE).await;
        };
        let ending = tokio::select! {
            outcome = call => match (outcome, self.crash.get()) {
                (outcome, _) if !self.has_started() => return Some(outcome),
                (Ok(_), Some(Failure { code, message, .. })) => {
                    let error = RpcError::new(ErrorKind::Internal, format!("{code}: {message}"));
                    Ending::Error(error.to_json(Revision::NEWEST))
                }
                (Ok(result), None) => Ending::Result(String::from_utf8_lossy(&result).into_owned()),
                (Err(error), _) => Ending::Error(error.to_json(Revision::NEWEST)),
            },
            () = self.until_unwanted() => Ending::Cancelled,
            () = out_of_grace => Ending::CutOff,
        };
        self.store_end(ending, closing).await;
        self.ended.cancel();
        None
    }

    /// Keeps the task's row current, until its caller cancels it or another host has given it up.
    async fn until_unwanted(&self) {
        self.has_started.cancelled().await;
        loop {
            _ = timeout(LOOK_PERIOD, self.changed.notified()).await;
            match rows::edit(&*self.store, &self.id, |row| self.reconcile(row)).await {
                Ok(Some(row)) if !row.is_unwanted && !row.status.is_final() => {}
                Ok(_) => return,
                Err(error) => tracing::debug!("a task could not be looked at: {error}"),
            }
        }
    }

    fn reconcile(&self, row: &mut Row) {
        if row.status.is_final() {
            return;
        }
        let mut state = self.state.lock();
        for (key, answer) in row.give_answers() {
            if let Some((_, waiting)) = state.questions.shift_remove(&key) {
                _ = waiting.send(answer);
            }
        }
        let open = state
            .questions
            .iter()
            .map(|(key, (question, _))| (key.clone(), json!(question)));
        row.set_questions(open.collect());
        row.message.clone_from(&state.message);
        row.renew_lease();
    }

    async fn store_end(&self, ending: Ending, closing: &CancellationToken) {
        for tries_left in (0..MAX_TRIES).rev() {
            let end = |row: &mut Row| {
                if !row.status.is_final() {
                    row.end(ending.clone());
                }
            };
            match rows::edit(&*self.store, &self.id, end).await {
                Ok(_) => return,
                Err(error) if tries_left == 0 || closing.is_cancelled() => {
                    return tracing::error!(
                        "the end of a task could not be stored, so it will show as cut off: {error}"
                    );
                }
                Err(_) => sleep(LOOK_PERIOD).await,
            }
        }
    }
}

/// A task has no notifications of progress, so its status says how far it has come.
impl Observer for RunningTask {
    fn observe(&self, event: Event) -> BoxFuture<'_, ()> {
        if let Event::Progress(done, total, message) = event {
            let count = total.map_or_else(|| done.to_string(), |total| format!("{done} of {total}"));
            self.state.lock().message = Some(match message {
                Some(message) => format!("{} ({count})", excerpt(&message, MAX_MESSAGE_CHARACTERS)),
                None => count,
            });
        }
        Box::pin(async {})
    }
}
