use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::Semaphore;
use wasmtime::component::Linker;
use wasmtime::{Config, Engine, PoolingAllocationConfig};

use crate::cache::Cache;
use crate::instance::State;
use crate::pool::Pools;
use crate::ticker::Ticker;
use crate::{Budgets, Compiler, HostLimits, LoadError, capability};

/// Instances kept for reuse, over all plugins.
pub(crate) const MAX_IDLE: usize = 1024;
const MAX_TABLE_ELEMENTS: usize = 1 << 20;
/// Room on a guest's stack for the host functions that it calls.
const HOST_STACK: usize = 2 << 20;

/// The engine, and everything else that plugins share.
pub struct Sandbox {
    pub(crate) engine: Engine,
    /// Whether the engine has its instance pool, on which the compiled code's layout depends.
    pub(crate) is_pooled: bool,
    pub(crate) limits: HostLimits,
    pub(crate) compiler: Option<Compiler>,
    pub(crate) linker: Linker<State>,
    pub(crate) cache: Option<Cache>,
    pub(crate) ticker: Ticker,
    pub(crate) running: Semaphore,
    /// Plugins that call others count apart. If they took the permits that their inner calls need, neither could go on.
    pub(crate) calling: Semaphore,
    pub(crate) pools: Arc<Pools>,
    pub(crate) cores: usize,
}

impl Sandbox {
    /// Starts an engine. With `cache`, compiled code is kept in that folder. Without a `compiler`,
    /// components are compiled in this process, with no bound on memory or time.
    pub fn new(
        limits: &HostLimits,
        budgets: Budgets,
        cache: Option<PathBuf>,
        compiler: Option<Compiler>,
    ) -> Result<Arc<Self>, LoadError> {
        let (engine, is_pooled) = start_engine(limits).map_err(LoadError::engine)?;
        let mut linker = Linker::new(&engine);
        capability::link(&mut linker).map_err(LoadError::engine)?;
        Ok(Arc::new(Self {
            linker,
            cache: cache.map(|folder| Cache::new(folder, &engine)),
            ticker: Ticker::start(engine.clone()).map_err(LoadError::engine)?,
            running: Semaphore::new(limits.instances.get().into()),
            calling: Semaphore::new(limits.instances.get().into()),
            pools: Pools::new(budgets),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            limits: limits.clone(),
            is_pooled,
            compiler,
            engine,
        }))
    }
}

/// The settings that compiled code depends on.
pub(crate) fn compiler_config(is_pooled: bool) -> Config {
    let mut config = Config::new();
    config
        .epoch_interruption(true)
        .generate_address_map(false)
        .native_unwind_info(cfg!(windows));
    // Elsewhere than on Windows, an engine lacks its pool only when address space is short.
    if !is_pooled && !cfg!(windows) {
        config
            .memory_reservation(16 << 20)
            .memory_reservation_for_growth(16 << 20)
            .memory_guard_size(64 << 10);
    }
    config
}

/// Also says whether the engine has its instance pool.
fn start_engine(limits: &HostLimits) -> wasmtime::Result<(Engine, bool)> {
    let stack = usize::try_from(limits.stack.as_u64())?;
    wasmtime::ensure!(stack >= 64 << 10, "`limits.stack` must be 64 KiB or more");
    let config = |is_pooled| {
        let mut config = compiler_config(is_pooled);
        config.max_wasm_stack(stack).async_stack_size(stack + HOST_STACK);
        config
    };

    // Windows would commit all of the pool's tables at once, which is about 40 GiB.
    if cfg!(windows) {
        return Ok((Engine::new(&config(false))?, false));
    }

    let slots = u32::from(limits.instances.get()) + MAX_IDLE as u32;
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .total_memories(slots + slots / 4);
    pool.total_core_instances(slots * 64)
        .total_tables(slots * 4)
        .table_elements(MAX_TABLE_ELEMENTS);
    pool.max_memories_per_module(8)
        .max_tables_per_module(8)
        .max_memories_per_component(16)
        .max_tables_per_component(64);
    pool.max_core_instance_size(16 << 20)
        .max_component_instance_size(64 << 20)
        .max_unused_warm_slots(32);
    pool.linear_memory_keep_resident(256 << 10)
        .table_keep_resident(16 << 10)
        .pagemap_scan(wasmtime::Enabled::Auto);

    // The pool reserves terabytes of address space, which `ulimit -v` and some kernels refuse.
    match Engine::new(config(true).allocation_strategy(pool)) {
        Ok(engine) => Ok((engine, true)),
        Err(error) => {
            tracing::info!("no room for the instance pool, so calls are slower: {error}");
            Ok((Engine::new(&config(false))?, false))
        }
    }
}
