//! Cuts the main graph down to what `--keep` names.

use coco::Result;
use ops::keep::{self, Flow};
use ops::limits::Budget;

use crate::file::{order, proto};

fn flows(main: &proto::Graph, budget: &Budget) -> Result<Vec<Flow<String>>> {
    let given = |names: Vec<&String>| names.into_iter().filter(|name| !name.is_empty()).cloned().collect();
    let flow =
        |node| Ok(Flow { reads: given(order::reads(node, budget)?), writes: given(node.output.iter().collect()) });
    main.node.iter().map(flow).collect()
}

pub fn cut(main: &mut proto::Graph, kept: &[String], budget: &Budget) -> Result<()> {
    let flows = flows(main, budget)?;
    keep::check(kept, flows.iter().flat_map(|flow| &flow.writes).chain(main.input.iter().map(|port| &port.name)))?;
    let (values, nodes) = keep::needed(&flows, kept);
    let mut marks = nodes.iter();
    main.node.retain(|_| marks.next() == Some(&true));
    main.input.retain(|port| values.contains(&port.name));
    main.value_info.append(&mut main.output);
    let declared = |name: &String| main.value_info.iter().find(|info| info.name == *name).and_then(|it| it.ty.clone());
    main.output = kept.iter().map(|name| proto::ValueInfo { name: name.clone(), ty: declared(name) }).collect();
    Ok(())
}

/// What to keep, in order to do without these nodes.
pub fn before(main: &proto::Graph, lacking: &[usize], budget: &Budget) -> Result<Vec<String>> {
    let inputs: Vec<String> = main.ports().iter().map(|port| port.name.clone()).collect();
    let outputs: Vec<String> = main.output.iter().map(|port| port.name.clone()).collect();
    Ok(keep::frontier(&flows(main, budget)?, lacking, [&inputs, &outputs]).into_iter().cloned().collect())
}
