//! The ractor actors: hosts that carry the nodes, under a supervisor that carries the clock.

use std::sync::{Arc, OnceLock};

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;

use crate::dispatch::Dispatch;
use crate::engine::Engine;
use crate::shard::Shard;
use crate::{Pulse, Status};

/// So many actors do not fit in one core's cache, and are spread over the threads.
const MANY_HOSTS: usize = 2_000;
/// A dispatch goes to at most this many of those, so that a busy window has some for every thread.
const HOSTS_IN_A_RELAY: usize = 256;

/// Called between windows; returning `false` pauses the run.
pub(crate) type Observer = Box<dyn FnMut(&Pulse) -> bool + Send>;

/// Everything that the actors borrow for a stretch of the run and then hand back.
pub(crate) struct RunState {
    pub engine: Engine,
    pub shards: Vec<Shard>,
}

struct Host;

struct HostState {
    shard: Option<Box<Shard>>,
    hosts: Arc<OnceLock<Vec<ActorRef<ToHost>>>>,
    supervisor: ActorRef<ToSupervisor>,
}

enum ToHost {
    Run(Dispatch),
    Retire,
}

impl Actor for Host {
    type Msg = ToHost;
    type State = HostState;
    type Arguments = HostState;

    async fn pre_start(
        &self,
        _: ActorRef<ToHost>,
        state: HostState,
    ) -> Result<HostState, ActorProcessingErr> {
        Ok(state)
    }

    /// A host that has died stops the supervisor by their link, so a failed send needs no handling.
    async fn handle(
        &self,
        _: ActorRef<ToHost>,
        message: ToHost,
        state: &mut HostState,
    ) -> Result<(), ActorProcessingErr> {
        let mut shard = state.shard.take().ok_or("a retired host got an order")?;
        let ToHost::Run(mut dispatch) = message else {
            drop(state.supervisor.cast(ToSupervisor::Retired(shard)));
            return Ok(());
        };
        if dispatch.is_worth_a_thread(&shard) {
            (dispatch, shard) = Box::pin(dispatch.run_on_pool(shard)).await;
        } else {
            dispatch.run(&mut shard);
        }
        state.shard = Some(shard);
        match dispatch.next_host() {
            Some(next) => drop(state.hosts.wait()[next].cast(ToHost::Run(dispatch))),
            None => drop(state.supervisor.cast(ToSupervisor::Done(dispatch))),
        }
        Ok(())
    }
}

struct Supervisor;

struct Assignment {
    run: RunState,
    /// The most hosts that one dispatch goes to.
    relay: usize,
    observer: Observer,
    back: oneshot::Sender<(RunState, Option<Status>)>,
}

struct SupervisorState {
    assignment: Option<Assignment>,
    hosts: Vec<ActorRef<ToHost>>,
    /// How many dispatches, or at the end hosts, have yet to come back.
    awaited: usize,
    status: Option<Status>,
}

enum ToSupervisor {
    Done(Dispatch),
    Retired(Box<Shard>),
}

impl SupervisorState {
    /// Opens the next window, or calls the hosts back if the run has ended or is to pause.
    fn advance(&mut self, go_on: bool) {
        let Some(Assignment { run: RunState { engine, .. }, relay, .. }) = &mut self.assignment
        else {
            return;
        };
        match go_on.then(|| engine.open_window()) {
            Some(Ok(())) => {
                while let Some(dispatch) = engine.next_dispatch(*relay) {
                    let first = dispatch.next_host().expect("a dispatch has an order");
                    drop(self.hosts[first].cast(ToHost::Run(dispatch)));
                    self.awaited += 1;
                }
            }
            ended => {
                self.status = ended.and_then(Result::err);
                self.awaited = self.hosts.len();
                self.hosts.iter().for_each(|host| drop(host.cast(ToHost::Retire)));
            }
        }
    }
}

impl Actor for Supervisor {
    type Msg = ToSupervisor;
    type State = SupervisorState;
    type Arguments = Assignment;

    async fn pre_start(
        &self,
        me: ActorRef<ToSupervisor>,
        mut assignment: Assignment,
    ) -> Result<Self::State, ActorProcessingErr> {
        let mut hosts = Vec::new();
        let directory = Arc::new(OnceLock::new());
        for shard in std::mem::take(&mut assignment.run.shards) {
            let shard = Some(Box::new(shard));
            let state = HostState { shard, hosts: directory.clone(), supervisor: me.clone() };
            hosts.push(Actor::spawn_linked(None, Host, state, me.get_cell()).await?.0);
        }
        directory.get_or_init(|| hosts.clone());
        let mut state =
            SupervisorState { assignment: Some(assignment), hosts, awaited: 0, status: None };
        state.advance(true);
        Ok(state)
    }

    async fn handle(
        &self,
        _: ActorRef<ToSupervisor>,
        message: ToSupervisor,
        state: &mut Self::State,
    ) -> Result<(), ActorProcessingErr> {
        let Assignment { run, observer, .. } =
            state.assignment.as_mut().ok_or("a report came after the end")?;
        state.awaited -= 1;
        match message {
            ToSupervisor::Done(dispatch) => {
                run.engine.absorb(dispatch);
                if state.awaited == 0 {
                    run.engine.close_window();
                    let go_on = observer(&run.engine.control.pulse());
                    state.advance(go_on);
                }
            }
            ToSupervisor::Retired(shard) => {
                run.shards.push(*shard);
                if let Some(Assignment { mut run, back, .. }) =
                    state.assignment.take_if(|_| state.awaited == 0)
                {
                    run.shards.sort_unstable_by_key(|shard| shard.out.host);
                    drop(back.send((run, state.status.take())));
                }
            }
        }
        Ok(())
    }
}

/// Runs `run` on actors until the run ends, or with no status until `observer` pauses it.
pub(crate) fn perform(
    run: RunState,
    threads: usize,
    observer: Observer,
) -> (RunState, Option<Status>) {
    let one_each = !run.shards[0].out.packed;
    // Hosts that carry many nodes each get a dispatch, so that they can run side by side.
    let relay = if one_each { HOSTS_IN_A_RELAY } else { 1 };
    let runtime = if threads > 1 && one_each && run.shards.len() >= MANY_HOSTS {
        tokio::runtime::Builder::new_multi_thread().worker_threads(threads).build()
    } else {
        tokio::runtime::Builder::new_current_thread().build()
    };
    runtime.expect("a runtime without I/O needs nothing but threads").block_on(async {
        let (back, returned) = oneshot::channel();
        let spawned =
            Actor::spawn(None, Supervisor, Assignment { run, relay, observer, back }).await;
        let (supervisor, stopped) = spawned.expect("unnamed actors always start");
        let result = returned.await.expect("the supervisor, a host or a monitor panicked");
        // Linked actors refer to each other, so they are freed only by being stopped.
        supervisor.stop_children_and_wait(None, None).await;
        supervisor.stop(None);
        drop(stopped.await);
        result
    })
}
