// An agent of your own, with an invariant of its own, under the fault search.
//
// A dispenser hands numbered tickets to customers, and no number may be given out twice. It keeps
// its counter in memory, which the search finds out:
//
// ```text
// cargo run --example own_agent -- run tickets
// cargo run --example own_agent -- chaos tickets
// cargo run --example own_agent -- chaos tickets --set tickets.durable=true
// ```

use std::collections::BTreeMap;
use std::process::ExitCode;

use edgetwin::Edgetwin;
use edgetwin::agents::scenario::{Family, Problem, Section, Stage};
use edgetwin::runtime::{
    Address, Addresses, Agent, AgentId, Context, Link, Metric, Monitor, Time, Violation,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

const NAME: &str = "tickets";
const SOLD: Metric = Metric::sum("tickets.sold", "Tickets that reached a customer.").headline();
const SCENARIO: &str =
    "# Three customers draw numbered tickets\n[stop]\ntime = \"2 s\"\n[tickets]\n";

/// A ticket dispenser and its customers.
#[derive(Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Settings {
    /// Whether the dispenser writes its counter to its disk.
    durable: bool,
}

#[derive(Serialize, Deserialize)]
struct Dispenser {
    customers: Addresses<ToCustomer>,
    durable: bool,
    issued: u64,
}

impl Agent for Dispenser {
    type Message = ();
    type Disk = u64;

    fn start(&mut self, cx: &mut Context<Self>) {
        self.issued = *cx.disk();
    }

    fn handle(&mut self, (): (), cx: &mut Context<Self>) {
        let Some(customer) = self.customers.on(cx.sender()) else { return };
        self.issued += 1;
        if self.durable {
            *cx.sync() = self.issued;
        }
        cx.fact(Issued(self.issued));
        cx.send(customer, ToCustomer::Ticket(self.issued));
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum ToCustomer {
    Ask,
    Ticket(u64),
}

#[derive(Serialize, Deserialize)]
struct Customer {
    dispenser: Address<()>,
}

impl Agent for Customer {
    type Message = ToCustomer;
    type Disk = ();

    fn start(&mut self, cx: &mut Context<Self>) {
        self.handle(ToCustomer::Ask, cx);
    }

    fn handle(&mut self, message: ToCustomer, cx: &mut Context<Self>) {
        match message {
            ToCustomer::Ask => {
                cx.send(self.dispenser, ());
                cx.after(Time::from_millis(100), ToCustomer::Ask);
            }
            ToCustomer::Ticket(_) => {
                cx.record(SOLD, 1.0);
                cx.progress(NAME);
            }
        }
    }

    fn waiting_for(&self) -> Option<String> {
        Some("a ticket".to_owned())
    }
}

struct Issued(u64);

/// Stands apart from the agents and never crashes, so it remembers what the dispenser forgets.
#[derive(Default, Serialize, Deserialize)]
struct UniqueTickets(BTreeMap<u64, Time>);

impl Monitor for UniqueTickets {
    type Fact = Issued;

    fn observe(&mut self, at: Time, _: AgentId, Issued(number): &Issued) -> Result<(), Violation> {
        match self.0.insert(*number, at) {
            Some(first) => Err(Violation::new(
                "unique tickets",
                format!("ticket {number} was already issued at {first}"),
            )),
            None => Ok(()),
        }
    }
}

fn build(stage: &mut Stage) -> Result<(), Problem> {
    let &Settings { durable } = stage.settings();
    let (cast, link) = (&mut stage.cast, Link::with_latency(Time::from_millis(5)));
    let (counter, queue) = (cast.single("dispenser", link), cast.group("customer", 3, |_| link));
    let customers = cast.addresses::<Customer>(queue);
    let dispenser = cast.add(counter, move |_| Dispenser { customers, durable, issued: 0 }).at(0);
    cast.add(queue, move |_| Customer { dispenser });
    cast.monitor(UniqueTickets::default());
    // The run now counts as stalled if tickets stop arriving and no fault is left to blame.
    cast.watch(NAME);
    Ok(())
}

pub fn edgetwin() -> Edgetwin {
    const FAMILY: Family = Family {
        name: NAME,
        sections: &[Section::of::<Settings>(NAME)],
        needs: &[],
        metrics: &[SOLD],
        build,
    };
    Edgetwin::new().family(FAMILY).scenario(NAME, SCENARIO)
}

fn main() -> ExitCode {
    edgetwin().main()
}
