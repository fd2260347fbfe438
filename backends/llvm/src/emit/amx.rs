//! A matrix unit's statements as Intel's AMX. Tiles 0 to 3 hold the sums, 4 and 5 the data, and 6 and 7 the weights.

use coco::{Result, Type};
use mim::{BufferId, MATRIX_SIDE, Matrix, MatrixShape, Node, Stmt};

use super::Emitter;

const DATA: u32 = 4;
const WEIGHTS: u32 = 6;

impl Emitter<'_> {
    /// Tiles that stay configured make every switch of threads slower, and keep the core from its deepest sleep.
    pub(super) fn with_tiles(&mut self, body: &[Stmt]) -> Result<()> {
        self.code.line(format_args!("%configured = alloca i32\nstore i32 -1, ptr %configured"));
        self.block(body)?;
        self.code.line(format_args!("call void @llvm.x86.tilerelease()"));
        Ok(())
    }

    /// Defines what `ldtilecfg` reads for each shape: the palette, and each tile's bytes across and rows.
    pub(super) fn tile_configurations(&mut self) {
        for (number, &[rows, words]) in self.tile_shapes.iter().enumerate() {
            let (upper, lower, whole) = (rows.min(MATRIX_SIDE), rows.saturating_sub(MATRIX_SIDE), 4 * MATRIX_SIDE);
            let sums = [upper, upper, lower, lower].map(|rows| (rows, whole));
            let tiles =
                sums.into_iter().chain([(upper, 4 * words), (lower, 4 * words), (words, whole), (words, whole)]);
            let mut bytes = [0; 64];
            bytes[0] = 1;
            for (n, (rows, across)) in tiles.enumerate().filter(|(_, (rows, _))| *rows > 0) {
                (bytes[16 + 2 * n], bytes[48 + n]) = (across, rows);
            }
            let text: String = bytes.iter().map(|byte| format!("\\{byte:02X}")).collect();
            self.code.line(format_args!(r#"@tiles{number} = private constant [64 x i8] c"{text}", align 64"#));
        }
    }

    /// It takes as long as a small tile's products, so it is skipped where the last tile had the same shape.
    fn configure(&mut self, shape: [u32; 2]) {
        let number = self.tile_shapes.iter().position(|known| *known == shape).unwrap_or(self.tile_shapes.len());
        self.tile_shapes.extend((number == self.tile_shapes.len()).then_some(shape));
        let (last, n) = (self.code.name(format_args!("load i32, ptr %configured")), self.code.fresh());
        let is_same = self.code.name(format_args!("icmp eq i32 {last}, {number}"));
        self.code.line(format_args!("br i1 {is_same}, label %ready{n}, label %change{n}\nchange{n}:"));
        self.code.line(format_args!("call void @llvm.x86.ldtilecfg(ptr @tiles{number})"));
        self.code.line(format_args!("store i32 {number}, ptr %configured\nbr label %ready{n}\nready{n}:"));
    }

    pub(super) fn matrix(&mut self, shape: MatrixShape, operation: Matrix, operands: &[Node]) -> Result<()> {
        let [down, across] = shape.blocks();
        let blocks = (0..down).flat_map(|row| (0..across).map(move |column| (2 * row + column, row, column)));
        match operation {
            Matrix::Clear => {
                self.configure([shape.rows, shape.words]);
                blocks.for_each(|(sums, ..)| self.code.line(format_args!("call void @llvm.x86.tilezero(i8 {sums})")));
            }
            Matrix::Multiply(ty, [data, weights]) => {
                let instruction = if ty.is_float() { "tdpbf16ps" } else { "tdpbusd" };
                for (sums, row, column) in blocks {
                    // A tile is not renamed, so each load stands as late as it can: after its last use has ended.
                    if row == 0 {
                        self.load_tile(
                            WEIGHTS + column,
                            (weights, ty),
                            [operands[3 + column as usize], operands[2]],
                            0,
                        )?;
                    }
                    if column == 0 {
                        self.load_tile(DATA + row, (data, ty), [operands[0], operands[1]], row * MATRIX_SIDE)?;
                    }
                    let (a, b) = (DATA + row, WEIGHTS + column);
                    self.code.line(format_args!("call void @llvm.x86.{instruction}(i8 {sums}, i8 {a}, i8 {b})"));
                }
            }
            Matrix::Store => {
                let (stack, pitch) = (BufferId::STACK.0, shape.pitch());
                for (sums, row, column) in blocks {
                    let first = (row * pitch + column) * MATRIX_SIDE;
                    let place = self.code.name(format_args!("getelementptr i32, ptr %buffer{stack}, i64 {first}"));
                    let stride = 4 * pitch;
                    self.code
                        .line(format_args!("call void @llvm.x86.tilestored64(i8 {sums}, ptr {place}, i64 {stride})"));
                }
            }
        }
        Ok(())
    }

    /// Loads rows from this one on.
    fn load_tile(
        &mut self,
        tile: u32,
        (buffer, ty): (BufferId, Type),
        [offset, stride]: [Node; 2],
        row: u32,
    ) -> Result<()> {
        let (start, stride) = (self.address(buffer, offset, ty)?, self.value(stride)?);
        let stride = self.code.by("mul", stride, ty.bytes() as i128);
        let distance = self.code.by("mul", stride, row.into());
        let first = self.code.name(format_args!("getelementptr i8, ptr {start}, {distance}"));
        self.code.line(format_args!("call void @llvm.x86.tileloadd64(i8 {tile}, ptr {first}, {stride})"));
        Ok(())
    }
}
