//! The ractor actors: hosts that carry the nodes, under a supervisor that carries the clock.

use ractor::{Actor, ActorProcessingErr, ActorRef};
use tokio::sync::oneshot;

use crate::engine::Engine;
use crate::shard::{Order, Report, Shard};
use crate::turn;
use crate::{Pulse, Status};

/// Handing a window to another thread costs as much as this many light events.
const WORTH_A_THREAD: usize = 128;
/// With a host for each node, only this many have orders at a time, which keeps them in the cache.
const ORDERS_AT_ONCE: usize = 24;

/// Called between windows; returning `false` pauses the run.
pub(crate) type Observer = Box<dyn FnMut(&Pulse) -> bool + Send>;

/// Everything that the actors borrow for a stretch of the run and then hand back.
pub(crate) struct Troupe {
    pub engine: Engine,
    pub shards: Vec<Shard>,
}

struct Host;

struct HostState {
    shard: Option<Box<Shard>>,
    supervisor: ActorRef<ToSupervisor>,
}

enum ToHost {
    Run(Order),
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

    async fn handle(
        &self,
        _: ActorRef<ToHost>,
        message: ToHost,
        state: &mut HostState,
    ) -> Result<(), ActorProcessingErr> {
        let mut shard = state.shard.take().ok_or("a retired host got an order")?;
        let ToHost::Run(order) = message else {
            return Ok(state
                .supervisor
                .cast(ToSupervisor::Retired(shard))
                .map_err(|_| "the supervisor has gone")?);
        };
        let packed = shard.out.hosts > 1 && shard.nodes.len() > 1;
        let report;
        if let Some(backlog) = order
            .setting
            .backlog
            .as_ref()
            .filter(|_| packed && shard.load(&order) >= WORTH_A_THREAD)
        {
            (report, shard) = Box::pin(turn::share(backlog.clone(), shard, order)).await;
        } else {
            report = shard.run(order);
        }
        state.shard = Some(shard);
        Ok(state
            .supervisor
            .cast(ToSupervisor::Done(report))
            .map_err(|_| "the supervisor has gone")?)
    }
}

struct Supervisor;

struct Assignment {
    troupe: Troupe,
    observer: Observer,
    back: oneshot::Sender<(Troupe, Option<Status>)>,
}

struct SupervisorState {
    assignment: Option<Assignment>,
    hosts: Vec<ActorRef<ToHost>>,
    awaited: usize,
    status: Option<Status>,
}

enum ToSupervisor {
    Done(Report),
    Retired(Box<Shard>),
}

impl SupervisorState {
    fn give_order(&mut self) {
        if let Some((host, order)) =
            self.assignment.as_mut().and_then(|assignment| assignment.troupe.engine.next_order())
        {
            // A host that has died stops the supervisor by their link, so a failed send needs no handling.
            drop(self.hosts[host as usize].cast(ToHost::Run(order)));
        }
    }

    /// Opens the next window, or calls the hosts back if the run has ended or is to pause.
    fn advance(&mut self, go_on: bool) {
        let Some(assignment) = &mut self.assignment else { return };
        match go_on.then(|| assignment.troupe.engine.open_window()) {
            Some(Ok(orders)) => {
                self.awaited = orders;
                let shared =
                    self.hosts.len() < assignment.troupe.engine.setting.layout.roster.count();
                let at_once = if shared { orders } else { orders.min(ORDERS_AT_ONCE) };
                (0..at_once).for_each(|_| self.give_order());
            }
            ended => {
                (self.status, self.awaited) = (ended.and_then(Result::err), self.hosts.len());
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
        for shard in std::mem::take(&mut assignment.troupe.shards) {
            let state = HostState { shard: Some(Box::new(shard)), supervisor: me.clone() };
            hosts.push(Actor::spawn_linked(None, Host, state, me.get_cell()).await?.0);
        }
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
        let Assignment { troupe, observer, .. } =
            state.assignment.as_mut().ok_or("a report came after the end")?;
        state.awaited -= 1;
        match message {
            ToSupervisor::Done(report) => {
                troupe.engine.absorb(report);
                if state.awaited == 0 {
                    troupe.engine.close_window();
                    let known = &troupe.engine.control.known;
                    let go_on = observer(&Pulse { now: known.now, metrics: &known.metrics });
                    state.advance(go_on);
                } else {
                    state.give_order();
                }
            }
            ToSupervisor::Retired(shard) => {
                troupe.shards.push(*shard);
                if let Some(Assignment { mut troupe, back, .. }) =
                    state.assignment.take_if(|_| state.awaited == 0)
                {
                    troupe.shards.sort_unstable_by_key(|shard| shard.out.host);
                    drop(back.send((troupe, state.status.take())));
                }
            }
        }
        Ok(())
    }
}

/// Runs `troupe` on actors until the run ends, or with no status until `observer` pauses it.
pub(crate) fn perform(troupe: Troupe, observer: Observer) -> (Troupe, Option<Status>) {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    runtime.expect("a current-thread runtime needs nothing from the system").block_on(async {
        let (back, returned) = oneshot::channel();
        let spawned = Actor::spawn(None, Supervisor, Assignment { troupe, observer, back }).await;
        let (supervisor, stopped) = spawned.expect("unnamed actors always start");
        let result = returned.await.expect("the supervisor, a host or a monitor panicked");
        // Linked actors refer to each other, so they are freed only by being stopped.
        supervisor.stop_children_and_wait(None, None).await;
        supervisor.stop(None);
        drop(stopped.await);
        result
    })
}
