use std::sync::Arc;
use std::time::Instant;

use wasmtime::component::{
    ComponentExportIndex, ComponentNamedList, Func, Lift, Lower, ResourceTable, ResourceTableError, TypedFunc,
};
use wasmtime::{Store, Trap, UpdateDeadline, WasmBacktrace};
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxBuilder, WasiCtxView, WasiView};
use wasmtime_wasi_http::{WasiHttpCtx, WasiHttpCtxView, WasiHttpView};

use crate::bindings::types;
use crate::capability::{files, logging, net, sql};
use crate::gate::{CallState, Gate};
use crate::growth::Growth;
use crate::{Call, Code, Export, Failure, Settings};

/// An instance is not kept past this many times its idle limit.
const MAX_AGE_IN_IDLE_TIMES: u32 = 20;
/// Linear memory never shrinks, so an instance that has grown this much is not kept.
const MAX_KEPT_GROWTH: u64 = 48 << 20;
/// An instance that leaks handles is not kept, since it would hold descriptors and fail some later call.
const MAX_KEPT_HANDLES: usize = 32;

pub(crate) type Replied = (Result<types::Reply, types::Failure>,);

/// The host's side of one instance.
pub(crate) struct State {
    pub gate: Arc<Gate>,
    pub call: Call,

    pub table: ResourceTable,
    pub wasi: WasiCtx,
    /// This field comes after `table`, so that the guest's handles are dropped before the files behind them.
    pub files: files::OpenFiles,
    pub net: net::Hooks,
    pub sql: sql::CallConnections,
    http: WasiHttpCtx,
    growth: Growth,
}

impl State {
    pub fn settings(&self) -> &Settings {
        &self.gate.settings
    }
}

impl WasiView for State {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView {
            ctx: &mut self.wasi,
            table: &mut self.table,
        }
    }
}

impl WasiHttpView for State {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            hooks: &mut self.net,
            table: &mut self.table,
            ctx: &mut self.http,
        }
    }
}

/// A component's instance, with its store.
pub(crate) struct Instance {
    pub store: Store<State>,
    started: Option<Started>,
    born: Instant,
}

struct Started {
    guest: wasmtime::component::Instance,
    /// The function is looked up once, since checking a function's type costs as much as calling it.
    call_tool: Option<TypedFunc<(&'static str, &'static str), Replied>>,
    memory: usize,
}

impl Instance {
    pub fn new(code: &Code, settings: &Arc<Settings>, caller: Arc<str>) -> Result<Box<Self>, Failure> {
        let gate = Gate::new(settings.clone(), caller, code);
        let mut wasi = WasiCtx::builder();
        wasi.stdin(MemoryInputPipe::new(settings.input.clone()))
            .stdout(logging::Output(gate.clone()))
            .stderr(logging::Output(gate.clone()));
        Self::with_wasi(code, gate, wasi)
    }

    /// `wasi` has its standard streams, and its arguments if it gets any.
    pub fn with_wasi(code: &Code, gate: Arc<Gate>, mut wasi: WasiCtxBuilder) -> Result<Box<Self>, Failure> {
        let settings = gate.settings.clone();
        let limits = &settings.limits;
        wasi.envs(&settings.env);
        wasi.allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(limits.transfer.as_u64());
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.handles);
        let state = State {
            call: Call::default(),

            table,
            wasi: wasi.build(),
            files: files::OpenFiles::default(),
            net: net::Hooks::new(gate.clone()),
            sql: sql::CallConnections::default(),
            http: WasiHttpCtx::new(),
            growth: Growth::new(gate.clone())?,
            gate,
        };
        let mut store = Store::new(&code.sandbox.engine, state);
        store.limiter(|state| &mut state.growth);
        store.set_hostcall_fuel(
            limits
                .transfer
                .max(limits.result)
                .as_u64()
                .try_into()
                .unwrap_or(usize::MAX),
        );
        // Tokio's own yield has the runtime poll its sockets before this guest runs again.
        store.epoch_deadline_callback(|_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(tokio::task::yield_now()))));
        Ok(Box::new(Self {
            store,
            started: None,
            born: Instant::now(),
        }))
    }

    pub fn begin(&mut self, mut call: Call) {
        let state = self.store.data_mut();
        state.gate.switch_call(Some(&mut call));
        state.net.forwarded.clone_from(&call.forwarded);
        state.call = call;
        // The deadline is two ticks away, so that a tick just after the start does not suspend a very short call.
        self.store.set_epoch_deadline(2);
    }

    /// Takes back what the call was lent, which rolls back an open transaction.
    pub fn end(&mut self) -> (CallState, Call) {
        let state = self.store.data_mut();
        state.sql = sql::CallConnections::default();
        state.net.forwarded = None;
        state.files.close_unused();
        let ended = state.gate.switch_call(None);
        (ended, std::mem::take(&mut state.call))
    }

    /// Finds an export, running the component's start-up code first if it has not run.
    pub async fn function_at(&mut self, code: &Code, index: Option<&ComponentExportIndex>) -> wasmtime::Result<Func> {
        let guest = match &self.started {
            Some(started) => started.guest,
            None => {
                let guest = Box::pin(code.linked.instantiate_async(&mut self.store)).await?;
                self.started = Some(Started {
                    guest,
                    call_tool: None,
                    memory: self.store.data().growth.memory,
                });
                guest
            }
        };
        index
            .and_then(|index| guest.get_func(&mut self.store, index))
            .ok_or_else(|| wasmtime::format_err!("it lacks that export"))
    }

    pub async fn invoke<P, R>(&mut self, code: &Code, export: Export, params: P) -> wasmtime::Result<R>
    where
        P: ComponentNamedList + Lower + Send + Sync,
        R: ComponentNamedList + Lift + Send + Sync + 'static,
    {
        self.function_at(code, code.export(export))
            .await?
            .typed::<P, R>(&self.store)?
            .call_async(&mut self.store, params)
            .await
    }

    pub async fn call_tool(&mut self, code: &Code, name: &str, arguments: &str) -> wasmtime::Result<Replied> {
        let function = match self.started.as_ref().and_then(|started| started.call_tool) {
            Some(function) => function,
            None => {
                let function = self
                    .function_at(code, code.export(Export::CallTool))
                    .await?
                    .typed(&self.store)?;
                if let Some(started) = &mut self.started {
                    started.call_tool = Some(function);
                }
                function
            }
        };
        // SAFETY: the type was checked above, and only the lifetime of the two strings differs.
        let function = unsafe { TypedFunc::<(&str, &str), Replied>::new_unchecked(*function.func()) };
        function.call_async(&mut self.store, (name, arguments)).await
    }

    /// What it holds of the memory budget.
    pub fn memory(&self) -> u64 {
        self.store.data().growth.lease.amount()
    }

    /// How much its memory has grown since it started.
    pub fn growth(&self) -> u64 {
        self.started
            .as_ref()
            .map_or(0, |started| (self.store.data().growth.memory - started.memory) as u64)
    }

    /// How many files it holds open.
    pub fn descriptors(&self) -> u64 {
        self.store.data().files.count() as u64
    }

    /// Whether its plugin and its caller are within their shares of the memory budget.
    pub fn is_within_budget(&self) -> bool {
        self.store.data().gate.memory.has_room_for(0)
    }

    pub fn is_worth_keeping(&mut self, now: Instant) -> bool {
        let has_stayed_small = self.started.is_some() && self.growth() <= MAX_KEPT_GROWTH;
        let state = self.store.data_mut();
        has_stayed_small
            && (now - self.born) / MAX_AGE_IN_IDLE_TIMES < state.settings().limits.idle
            && state.table.iter_mut().nth(MAX_KEPT_HANDLES).is_none()
    }
}

/// Names what stopped a guest.
pub(crate) fn explain(error: &wasmtime::Error, settings: &Settings, has_logged: bool) -> Failure {
    let Settings { name, limits, .. } = settings;
    let cause = error.root_cause().to_string();
    let backtrace = error.downcast_ref::<WasmBacktrace>();
    // These two limits have no error type of their own in wasmtime.
    let moved_too_much = cause.contains("fuel allocated for hostcalls") || cause.starts_with("requested len");
    if let Some(failure) = error.downcast_ref::<Failure>() {
        failure.clone()
    } else if matches!(error.downcast_ref(), Some(ResourceTableError::Full)) {
        Failure::limit(
            "HANDLE_LIMIT",
            name,
            format_args!("held more than {} files, streams and requests open", limits.handles),
            "handles",
        )
    } else if matches!(error.downcast_ref(), Some(Trap::StackOverflow)) {
        Failure::own(
            "STACK_LIMIT",
            format!("{name} overflowed its stack; raise `limits.stack` in toolyard.toml to allow more"),
        )
    } else if moved_too_much && backtrace.is_none() {
        result_too_large(settings)
    } else if moved_too_much {
        Failure::limit(
            "TRANSFER_LIMIT",
            name,
            format_args!("exchanged more than {} with the host at once", limits.transfer),
            "transfer",
        )
    } else if error.is::<wasmtime::PoolConcurrencyLimitError>() {
        Failure::own(
            "BUSY",
            "the host is busy: it has no free instance; try again, or raise `limits.instances` in toolyard.toml",
        )
    } else {
        if let Some(backtrace) = backtrace {
            tracing::debug!(server = &**name, "{backtrace}");
        }
        let hint = if !has_logged {
            String::new()
        } else {
            format!("; `toolyard logs --server {name}` has its last output")
        };
        Failure::own("TRAP", format!("{name} crashed: {cause}{hint}")).quoting(&cause)
    }
}

pub(crate) fn result_too_large(settings: &Settings) -> Failure {
    Failure::limit(
        "RESULT_LIMIT",
        &settings.name,
        format_args!("returned more than {}", settings.limits.result),
        "result",
    )
}
