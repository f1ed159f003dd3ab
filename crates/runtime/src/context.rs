//! An agent's way to its own timers and disk.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::{Address, Agent, Parcel, Scope, Time};

/// An agent's timers and disk, and through `Deref` everything in its [`Scope`].
pub struct Context<'a, A: Agent> {
    pub(crate) scope: Scope<'a>,
    pub(crate) disk: &'a mut A::Disk,
}

impl<A: Agent> Context<'_, A> {
    /// This agent's own address.
    pub fn me(&self) -> Address<A::Message> {
        Address { id: self.id, port: self.port, message: PhantomData }
    }

    /// Has this agent handle `message` after `delay`, unless the node crashes first.
    pub fn after(&mut self, delay: Time, message: A::Message) {
        let parcel = Parcel::new(self.id, self.me(), message, 0);
        self.scope.post_local(delay, parcel);
    }

    /// [`Scope::send`], repeated here so that its arguments can read the context.
    #[inline]
    pub fn send<M: crate::Message>(&mut self, to: Address<M>, message: M) {
        self.scope.send(to, message);
    }

    /// What is on the disk.
    pub fn disk(&self) -> &A::Disk {
        self.disk
    }

    /// The disk, to write to. What is written survives a crash; the agent's own fields do not.
    pub fn sync(&mut self) -> &mut A::Disk {
        self.disk
    }
}

impl<'a, A: Agent> Deref for Context<'a, A> {
    type Target = Scope<'a>;
    fn deref(&self) -> &Scope<'a> {
        &self.scope
    }
}

impl<A: Agent> DerefMut for Context<'_, A> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.scope
    }
}
