//! Holds an instance's memories and tables to its own limits and to the host's budget.

use std::sync::Arc;

use crate::gate::Gate;
use crate::{Failure, Lease};

/// What an instance takes besides its memories and tables: its stack, and the host's side of it.
const INSTANCE_BYTES: u64 = 256 << 10;

pub(crate) struct Growth {
    gate: Arc<Gate>,
    pub memory: usize,
    table: usize,
    pub lease: Lease,
}

impl Growth {
    pub fn new(gate: Arc<Gate>) -> Result<Self, Failure> {
        let lease = gate.memory.sibling();
        gate.take_memory(&lease, INSTANCE_BYTES)?;
        Ok(Self {
            gate,
            memory: 0,
            table: 0,
            lease,
        })
    }
}

// Refusing with a trap, not with a failed `memory.grow`, is what lets the answer name the limit.
impl wasmtime::ResourceLimiter for Growth {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let settings = &self.gate.settings;
        let total = self.memory.saturating_add(desired - current);
        let limit = settings.limits.memory;
        if total as u64 > limit.as_u64() {
            let excess = format_args!("needed more than {limit} of memory");
            return Err(Failure::limit("MEMORY_LIMIT", &settings.name, excess, "memory").into());
        }
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.gate.take_memory(&self.lease, (desired - current) as u64)?;
        self.memory = total;
        Ok(true)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        let settings = &self.gate.settings;
        let total = self.table.saturating_add(desired - current);
        let limit = settings.limits.table;
        if total > limit {
            let excess = format_args!("needed more than {limit} table elements");
            return Err(Failure::limit("TABLE_LIMIT", &settings.name, excess, "table").into());
        }
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.gate
            .take_memory(&self.lease, ((desired - current) * size_of::<usize>()) as u64)?;
        self.table = total;
        Ok(true)
    }
}
