//! Names Active Record's associations. A page can load dozens, and in Ruby that cost more than all of its samples.

use magnus::value::{Opaque, ReprValue};
use magnus::{Error, Module, Object, RModule, Ruby, StaticSymbol, Value, function, method};

use super::options;
use super::progress::gvl;
use crate::agent::progress;
use crate::vm;

/// The instance variables that it reads.
#[magnus::wrap(class = "Corkscrews::Native::Associations", free_immediately)]
struct Associations {
    reflection: Opaque<StaticSymbol>,
    delegate: Opaque<StaticSymbol>,
    owner: Opaque<StaticSymbol>,
    name: Opaque<StaticSymbol>,
}

pub fn define(ruby: &Ruby, native: RModule) -> Result<(), Error> {
    let class = native.define_class("Associations", ruby.class_object())?;
    class.define_singleton_method("new", function!(Associations::new, 0))?;
    class.define_method("name", method!(Associations::name, 1))?;
    class.define_method("begin_load", method!(Associations::begin_load, 1))
}

impl Associations {
    fn new(ruby: &Ruby) -> Self {
        let [reflection, delegate, owner, name] =
            ["@reflection", "@delegate_reflection", "@active_record", "@name"].map(|it| ruby.sym_new(it).into());
        Self { reflection, delegate, owner, name }
    }

    /// As `Issue#author`.
    fn name(ruby: &Ruby, this: &Self, reflection: Value) -> Result<String, Error> {
        let variable = |object, name: Opaque<StaticSymbol>| vm::variable(object, ruby.get_inner(name).into());
        let own = Some(variable(reflection, this.delegate)?).filter(|it| it.to_bool()).unwrap_or(reflection);
        let parts = [vm::name_of(variable(own, this.owner)?), variable(own, this.name)?];
        Ok(parts.map(|part| options::text(part).unwrap_or_default()).join("#"))
    }

    /// From a trace point. It begins a section.
    fn begin_load(ruby: &Ruby, this: &Self, association: Value) -> Result<(), Error> {
        let name = Self::name(ruby, this, vm::variable(association, ruby.get_inner(this.reflection).into())?)?;
        let texts = ["association", &name, ""].map(|text| |out: &mut Vec<u8>| out.extend(text.bytes()));
        if let Some(gvl) = gvl(ruby) {
            progress::begin_section(gvl, texts, None);
        }
        Ok(())
    }
}
