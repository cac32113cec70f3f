//! The limits on what one statement may select.

use crate::bindings::sql::Rows;
use crate::gate::Gate;
use crate::{Failure, Lease, Settings};

/// What a cell takes up beyond its contents.
const CELL_BYTES: u64 = 32;
/// Rows count against the memory budget in steps of this size, so that small ones cost no bookkeeping.
const LEASE_STEP: u64 = 1 << 20;

pub(super) const NO_ROWS: Rows = Rows {
    columns: Vec::new(),
    cells: Vec::new(),
    changed: 0,
};

pub(super) fn unavailable(cause: &str) -> Failure {
    Failure::own("SQL_UNAVAILABLE", format!("the database is unavailable: {cause}")).quoting(cause)
}

pub(super) struct RowLimiter<'a> {
    gate: &'a Gate,
    lease: Option<Lease>,
    rows: usize,
    bytes: u64,
}

impl<'a> RowLimiter<'a> {
    pub fn new(gate: &'a Gate) -> Self {
        Self {
            gate,
            lease: None,
            rows: 0,
            bytes: 0,
        }
    }

    pub fn add_row(&mut self) -> Result<(), Failure> {
        let Settings { name, limits, .. } = &*self.gate.settings;
        self.rows += 1;
        if self.rows > limits.sql_rows {
            let excess = format_args!("selected more than {} rows", limits.sql_rows);
            return Err(Failure::limit("SQL_ROW_LIMIT", name, excess, "sql_rows"));
        }
        Ok(())
    }

    pub fn add_cell(&mut self, bytes: usize) -> Result<(), Failure> {
        self.bytes += CELL_BYTES + bytes as u64;
        if self.bytes > self.gate.settings.limits.transfer.as_u64() {
            return Err(too_much(&self.gate.settings));
        }
        let unleased = self.bytes - self.lease.as_ref().map_or(0, Lease::amount);
        if unleased >= LEASE_STEP {
            self.gate
                .take_memory(self.lease.get_or_insert_with(|| self.gate.memory.sibling()), unleased)?;
        }
        Ok(())
    }
}

pub(super) fn too_much(Settings { name, limits, .. }: &Settings) -> Failure {
    Failure::limit(
        "TRANSFER_LIMIT",
        name,
        format_args!("selected more than {}", limits.transfer),
        "transfer",
    )
}

pub(super) fn value_too_large(Settings { name, limits, .. }: &Settings) -> Failure {
    Failure::limit(
        "SQL_VALUE_LIMIT",
        name,
        format_args!("used an SQL value or row larger than {}", limits.sql_value),
        "sql_value",
    )
}
