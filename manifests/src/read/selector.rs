//! Selectors, taints and tolerations.

use usher_engine::model::{Expression, Name, NodeTerm, Operator, Selector, Span, Taint, TaintEffect, Toleration};

use crate::Result;
use crate::limits::{EXPRESSIONS, RULE_VALUES, SELECTOR_EXPRESSIONS};
use crate::text::syntax;
use crate::tree::Field;
use crate::vocabulary::{EFFECTS, OPERATORS, Words};

const EXISTS: Words<bool> = &[("Equal", false), ("Exists", true)];

pub(crate) fn toleration(field: Field<'_>) -> Result<Toleration> {
    field.known("key operator value effect tolerationSeconds")?;
    let key = field.get("key").parse(syntax::label_key)?;
    let value = field.get("value").parse(syntax::label_value)?;
    let exists = field.get("operator").choice(EXISTS)?.unwrap_or(false);
    let effect = field.get("effect").choice(EFFECTS)?;
    let seconds = field.get("tolerationSeconds").integer(i64::MIN..=i64::MAX)?;
    if key.is_none() && !exists {
        return Err(field.get("operator").error("must be Exists when there is no key"));
    }
    if exists && value.is_some() {
        return Err(field.get("value").error("must be empty when the operator is Exists"));
    }
    if seconds.is_some() && effect != Some(TaintEffect::NoExecute) {
        return Err(field.get("effect").error("must be NoExecute when tolerationSeconds is set"));
    }
    // Kubernetes reads a negative time as none at all.
    let limit = seconds.map(|seconds| Span::seconds(seconds.max(0).unsigned_abs().min(u64::MAX / 1000)));
    Ok(Toleration { key: key.unwrap_or_default(), value: (!exists).then(|| value.unwrap_or_default()), effect, limit })
}

pub(super) fn taint(field: Field<'_>) -> Result<Taint> {
    field.known("key value effect timeAdded")?;
    Ok(Taint {
        key: field.get("key").require(syntax::label_key)?,
        value: field.get("value").parse(syntax::label_value)?.unwrap_or_default(),
        effect: field.get("effect").required_choice(EFFECTS)?,
    })
}

pub(super) fn label_selector(field: Field<'_>) -> Result<Selector> {
    field.known("matchLabels matchExpressions")?;
    // Only node selectors compare numbers.
    let expressions =
        field.get("matchExpressions").list(SELECTOR_EXPRESSIONS, |item| expression(item, &OPERATORS[..4]))?;
    let values: usize = expressions.iter().map(|expression| expression.values.len()).sum();
    if values > RULE_VALUES {
        return Err(field.error(format!("has {values} values; the limit is {RULE_VALUES}")).past_limit());
    }
    Ok(Selector { labels: field.get("matchLabels").labels()?, expressions })
}

pub(super) fn node_term(field: Field<'_>) -> Result<NodeTerm> {
    field.known("matchExpressions matchFields")?;
    let name_expression = |item: Field<'_>| match expression(item, &OPERATORS[..2])? {
        expression if expression.key == "metadata.name" => Ok(expression),
        _ => Err(item.get("key").error("must be metadata.name")),
    };
    Ok(NodeTerm {
        labels: field.get("matchExpressions").list(EXPRESSIONS, |item| expression(item, OPERATORS))?,
        fields: field.get("matchFields").list(EXPRESSIONS, name_expression)?,
    })
}

fn expression(field: Field<'_>, operators: Words<Operator>) -> Result<Expression> {
    field.known("key operator values")?;
    let operator = field.get("operator").required_choice(operators)?;
    let values: Vec<Name> =
        field.get("values").list(RULE_VALUES, |value| Ok(value.parse(syntax::phrase)?.unwrap_or_default()))?;
    let (is_valid, rule) = match operator {
        Operator::In | Operator::NotIn => (!values.is_empty(), "needs at least one value"),
        Operator::Exists | Operator::DoesNotExist => (values.is_empty(), "must be empty"),
        Operator::Gt | Operator::Lt => {
            (matches!(&values[..], [bound] if bound.parse::<i64>().is_ok()), "must be one whole number")
        }
    };
    if !is_valid {
        return Err(field.get("values").error(format!("{rule} with the operator {operator:?}")));
    }
    Ok(Expression { key: field.get("key").require(syntax::label_key)?, operator, values })
}
