//! Finds the rows, the columns and the channels among a tensor's axes.

/// Where a picture's channels are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Before the rows.
    Nchw,
    /// After the columns.
    Nhwc,
}

/// Which axes of a tensor are a picture's. Any other is a batch, and comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Axes {
    pub row: usize,
    pub column: usize,
    pub channel: Option<usize>,
}

impl Axes {
    /// `shape` has `None` for an open dimension. Unless `layout` says, the channels are the axis that can be a colour's.
    pub fn find(shape: &[Option<usize>], layout: Option<Layout>) -> Option<Self> {
        let rank = Some(shape.len()).filter(|rank| (2..=4).contains(rank))?;
        let grey = Self { row: rank - 2, column: rank - 1, channel: None };
        if rank == 2 {
            return Some(grey);
        }
        let first = Self { channel: Some(rank - 3), ..grey };
        let last = Self { row: rank - 3, column: rank - 2, channel: Some(rank - 1) };
        Some(match (layout, shape[rank - 3], shape[rank - 1]) {
            (Some(Layout::Nchw), ..) => first,
            (Some(Layout::Nhwc), ..) | (_, _, Some(3)) => last,
            (_, Some(3), _) => first,
            (_, _, Some(1 | 4)) => last,
            (_, Some(1 | 4), _) => first,
            (_, None, _) if rank == 3 => grey,
            (_, Some(a), Some(b)) => {
                if a < b {
                    first
                } else {
                    last
                }
            }
            _ => return None,
        })
    }

    pub fn channels(self, shape: &[usize]) -> usize {
        self.channel.map_or(1, |axis| shape[axis])
    }

    /// The extent that suits an open axis, for a picture of this height and width.
    pub fn extent(self, axis: usize, [height, width]: [usize; 2]) -> usize {
        match axis {
            _ if axis == self.row => height,
            _ if axis == self.column => width,
            _ if Some(axis) == self.channel => 3,
            _ => 1,
        }
    }

    /// The distance, in elements, between neighbours along the rows, the columns and the channels.
    pub fn strides(self, shape: &[usize]) -> [usize; 3] {
        [Some(self.row), Some(self.column), self.channel]
            .map(|axis| shape[axis.map_or(0, |axis| axis + 1)..].iter().product())
    }
}
