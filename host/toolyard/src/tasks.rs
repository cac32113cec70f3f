//! Calls that go on after their request has been answered.
//!
//! A task is a row in the store, so any host of a cluster can show it, take its answers and cancel it. The host that
//! runs it looks at the row every second, and renews a lease by which the others know that it is still there.

mod rows;
mod running;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rows::{Ending, Row};
pub(crate) use running::RunningTask;
use serde_json::{Map, Value};
use toolyard_protocol::tasks::Task;
use toolyard_store::Store;

use crate::caller::Caller;
use crate::error::Error;
use crate::storage::Storage;

/// How long a request waits for a task on this host to act on it, so that the next `tasks/get` shows that.
const REACTION_TIME: Duration = Duration::from_secs(2);

pub(crate) struct Tasks {
    store: Option<Arc<dyn Store>>,
    running: Mutex<HashMap<String, Weak<RunningTask>>>,
}

impl Tasks {
    pub fn new(storage: Option<&Storage>) -> Arc<Self> {
        Arc::new(Self {
            store: storage.map(|storage| storage.store.clone()),
            running: Mutex::default(),
        })
    }

    fn running_here(&self, id: &str) -> Option<Arc<RunningTask>> {
        self.running.lock().get(id)?.upgrade()
    }

    /// Changes a task's row, if the task is the caller's and its tool is still within their scope.
    async fn edit(&self, id: &str, caller: &Caller, change: impl FnOnce(&mut Row)) -> Result<Option<Row>, Error> {
        let Some(store) = &self.store else { return Ok(None) };
        let is_here = self.running_here(id).is_some();
        let edit = |row: &mut Row| {
            if row.status.is_final() || !row.belongs_to(caller) {
                return;
            }
            if row.has_lost_its_host() && !is_here {
                row.end(Ending::CutOff);
            } else {
                change(row);
            }
        };
        Ok(rows::edit(&**store, id, edit)
            .await?
            .filter(|row| row.belongs_to(caller)))
    }

    pub async fn get(&self, id: &str, caller: &Caller) -> Result<Option<Task>, Error> {
        let Some(store) = &self.store else { return Ok(None) };
        let row = match rows::find(&**store, id).await?.filter(|row| row.belongs_to(caller)) {
            Some(row) if row.has_lost_its_host() => self.edit(id, caller, |_| {}).await?,
            row => row,
        };
        Ok(row.map(Row::into_task))
    }

    /// Takes the answers to those of its questions that are open. Says whether there is such a task.
    pub async fn answer(&self, id: &str, caller: &Caller, answers: &Map<String, Value>) -> Result<bool, Error> {
        let row = self.edit(id, caller, |row| row.take_answers(answers)).await?;
        if let Some(task) = self.running_here(id).filter(|_| row.is_some()) {
            task.wake();
        }
        Ok(row.is_some())
    }

    /// Has a task stopped. Says whether there is such a task.
    pub async fn cancel(&self, id: &str, caller: &Caller) -> Result<bool, Error> {
        let row = self.edit(id, caller, |row| row.is_unwanted = true).await?;
        if row.is_some() {
            self.let_react(id).await;
        }
        Ok(row.is_some())
    }

    /// The newest tasks of every caller, as the operator sees them.
    pub async fn list(&self) -> Result<Vec<Value>, Error> {
        let Some(store) = &self.store else {
            return Ok(Vec::new());
        };
        let mut rows = rows::newest(&**store).await?;
        for row in &mut rows {
            if row.has_lost_its_host() && self.running_here(&row.id).is_none() {
                row.end(Ending::CutOff);
            }
        }
        Ok(rows.iter().map(Row::summary).collect())
    }

    /// Has any caller's task stopped. Says whether it was still running.
    pub async fn cancel_for_operator(&self, id: &str) -> Result<bool, Error> {
        let Some(store) = &self.store else { return Ok(false) };
        let row = rows::edit(&**store, id, |row| row.is_unwanted |= !row.status.is_final()).await?;
        self.let_react(id).await;
        Ok(row.is_some_and(|row| !row.status.is_final()))
    }

    async fn let_react(&self, id: &str) {
        if let Some(task) = self.running_here(id) {
            task.wake();
            _ = tokio::time::timeout(REACTION_TIME, task.ended.cancelled()).await;
        }
    }

    /// Deletes the tasks that have been kept long enough.
    pub async fn forget_old(&self) -> Result<(), Error> {
        match &self.store {
            Some(store) => rows::delete_expired(&**store).await,
            None => Ok(()),
        }
    }
}
