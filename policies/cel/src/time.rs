//! Timestamps and durations, in place of the library's own, whose time zones would triple the size of the module.

use std::any::Any;
use std::cmp::Ordering;

use cel::common::traits::{Adder, Comparer, Subtractor};
use cel::common::types::{CelString, DURATION_TYPE, STRING_TYPE, TIMESTAMP_TYPE, Type};
use cel::common::value::{CowVal, StaticVal, Val};
use cel::{Env, ExecutionError};
use usher_sdk::prelude::*;

/// A timestamp or a duration.
#[derive(Clone, Copy, Debug)]
pub struct TimeValue {
    pub millis: i64,
    is_timestamp: bool,
    /// How it changes with the clock: 1 for `now.time` and for an age, and -1 for a time left.
    slope: i64,
}

type Outcome<'b, 'v> = Result<CowVal<'b, 'v>, ExecutionError>;

pub fn add_functions(env: &mut Env) {
    fn timestamp<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
        let time: Time = parse("timestamp", &arguments)?;
        Ok(CowVal::owned(TimeValue::timestamp(time.unix_millis(), false)))
    }
    fn duration<'b, 'v>(arguments: Vec<CowVal<'b, 'v>>) -> Outcome<'b, 'v> {
        let millis = parse::<Duration>("duration", &arguments)?.as_millis().try_into().unwrap_or(i64::MAX);
        Ok(CowVal::owned(TimeValue { millis, is_timestamp: false, slope: 0 }))
    }
    let added = env.add_overload("timestamp", "timestamp", vec![STRING_TYPE], timestamp);
    let added = added.and_then(|()| env.add_overload("duration", "duration", vec![STRING_TYPE], duration));
    added.expect("the library is built without functions of these names");
}

fn parse<T: std::str::FromStr<Err: ToString>>(
    function: &str,
    arguments: &[CowVal<'_, '_>],
) -> Result<T, ExecutionError> {
    let text = arguments[0].downcast_ref::<CelString>().map_or("", CelString::inner);
    text.parse().map_err(|error| ExecutionError::function_error(function, error))
}

impl TimeValue {
    pub fn timestamp(millis: i64, is_now: bool) -> Self {
        Self { millis, is_timestamp: true, slope: is_now.into() }
    }

    /// Adds or subtracts.
    fn combine<'b, 'v>(&self, operator: &str, sign: i64, other: &dyn Val) -> Outcome<'b, 'v> {
        let other = self.beside(operator, other)?;
        let timestamps = i64::from(self.is_timestamp) + sign * i64::from(other.is_timestamp);
        let millis = other.millis.checked_mul(sign).and_then(|more| self.millis.checked_add(more));
        let millis = millis.filter(|_| matches!(timestamps, 0 | 1)).ok_or_else(|| self.mismatch(operator, other))?;
        Ok(CowVal::owned(Self { millis, is_timestamp: timestamps == 1, slope: self.slope + sign * other.slope }))
    }

    fn beside<'a>(&self, operator: &str, other: &'a dyn Val) -> Result<&'a Self, ExecutionError> {
        other.downcast_ref::<Self>().ok_or_else(|| self.mismatch(operator, other))
    }

    fn mismatch(&self, operator: &str, other: &dyn Val) -> ExecutionError {
        let [own, other] =
            [self.get_type(), other.get_type()].map(|it| it.name().rsplit('.').next().unwrap_or_default());
        ExecutionError::function_error(operator, format!("it does not take a {own} and a {other}").to_lowercase())
    }
}

impl Comparer for TimeValue {
    /// Asks for a pass when the clock has changed the answer.
    fn compare(&self, other: &dyn Val) -> Result<Ordering, ExecutionError> {
        let other = self.beside("compare", other)?;
        if self.is_timestamp != other.is_timestamp {
            return Err(self.mismatch("compare", other));
        }
        let (ahead, gains) = (other.millis.saturating_sub(self.millis), self.slope - other.slope);
        if let Some(Ok(left)) = ahead.checked_div(gains).map(u64::try_from) {
            (Time::now() + Duration::from_millis(left.max(1))).wake();
        }
        Ok(self.millis.cmp(&other.millis))
    }
}

impl Adder for TimeValue {
    fn add<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Outcome<'b, 'v>
    where
        Self: 'v,
    {
        self.combine("+", 1, other)
    }
}

impl Subtractor for TimeValue {
    fn sub<'b, 'v>(&'b self, other: &(dyn Val + 'v)) -> Outcome<'b, 'v>
    where
        Self: 'v,
    {
        self.combine("-", -1, other)
    }
}

impl StaticVal for TimeValue {}

impl Val for TimeValue {
    fn get_type(&self) -> &Type {
        if self.is_timestamp { &TIMESTAMP_TYPE } else { &DURATION_TYPE }
    }

    fn cel_type() -> &'static Type {
        &TIMESTAMP_TYPE
    }

    fn as_adder<'b, 'v>(&'b self) -> Option<&'b (dyn Adder + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_subtractor<'b, 'v>(&'b self) -> Option<&'b (dyn Subtractor + 'v)>
    where
        Self: 'v,
    {
        Some(self)
    }

    fn as_comparer(&self) -> Option<&dyn Comparer> {
        Some(self)
    }

    fn as_any(&self) -> Option<&dyn Any> {
        Some(self)
    }

    fn equals(&self, other: &dyn Val) -> bool {
        self.compare(other) == Ok(Ordering::Equal)
    }

    fn clone_as_boxed<'v>(&self) -> Box<dyn Val + 'v>
    where
        Self: 'v,
    {
        Box::new(*self)
    }
}
