//! A row of an importer's table of operators: a name, and the function that translates its nodes.

/// Declares `Row` for an importer's type of node. That type has a lifetime, so a type parameter cannot stand for it.
#[macro_export]
macro_rules! declare_row {
    ($node:ident) => {
        /// By the number of its results.
        pub enum Row {
            One(&'static str, fn(&mut $crate::Graph, &$node) -> coco::Result<$crate::Tensor>),
            Many(&'static str, fn(&mut $crate::Graph, &$node) -> coco::Result<Vec<$crate::Tensor>>),
        }
        pub use Row::{Many, One};

        impl Row {
            pub fn find(families: &[&'static [Row]], name: &str) -> Option<&'static Row> {
                families.iter().copied().flatten().find(|row| row.name() == name)
            }

            pub fn name(&self) -> &'static str {
                let (One(name, _) | Many(name, _)) = self;
                name
            }

            pub fn translate(&self, graph: &mut $crate::Graph, node: &$node) -> coco::Result<Vec<$crate::Tensor>> {
                match self {
                    One(_, translate) => Ok(vec![translate(graph, node)?]),
                    Many(_, translate) => translate(graph, node),
                }
            }
        }
    };
}
