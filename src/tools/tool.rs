//! What a tool is.

use futures_util::future::BoxFuture;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::actors::Services;
use crate::approval::Call;
use crate::error::{Code, Result};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    Reads,
    /// Changes only what this server shows or drives.
    Arranges,
    /// Destroys nothing, but may reach another machine.
    Connects,
    Runs,
}

pub(crate) trait Tool {
    const NAME: &str;
    const DESCRIPTION: &str;
    const EFFECT: Effect;
    /// The comment on each field is what a model reads about that argument.
    type Arguments: DeserializeOwned + JsonSchema + Send;
    type Result: Serialize + JsonSchema;

    fn call(
        services: &Services,
        call: &Call,
        given: Self::Arguments,
    ) -> impl Future<Output = Result<Self::Result>> + Send;
}

/// A tool with its types erased, for the list of all.
pub(crate) struct Entry {
    pub(crate) name: &'static str,
    pub(crate) description: &'static str,
    pub(crate) effect: Effect,
    pub(crate) arguments: fn(&mut SchemaGenerator) -> Schema,
    pub(crate) result: fn(&mut SchemaGenerator) -> Schema,
    /// Takes arguments that fit the schema.
    pub(crate) call: for<'a> fn(&'a Services, &'a Call, Value) -> BoxFuture<'a, Result<Value>>,
}

impl Entry {
    pub(super) const fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            description: T::DESCRIPTION,
            effect: T::EFFECT,
            arguments: T::Arguments::json_schema,
            result: T::Result::json_schema,
            call: |services, call, given| {
                Box::pin(async move {
                    let bug = |cause| {
                        Code::Internal
                            .because(format!("{} does not fit its own schema: {cause}", T::NAME))
                    };
                    let given = serde_json::from_value(given).map_err(bug)?;
                    serde_json::to_value(T::call(services, call, given).await?).map_err(bug)
                })
            },
        }
    }
}
