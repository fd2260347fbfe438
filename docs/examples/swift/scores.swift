// scores VALUE...: runs a model of one float input and one float output, and prints the output.
// model.h is the bridging header.

var values = CommandLine.arguments.dropFirst().compactMap { Float($0) }
let dims: [Int64] = [1, Int64(values.count)]

var session: OpaquePointer?
guard modelc_create(nil, &session) == 0 else { fatalError(String(cString: modelc_error(nil))) }

var output = modelc_tensor()
let status = values.withUnsafeMutableBytes { data in
  dims.withUnsafeBufferPointer { shape -> Int32 in
    var input = modelc_tensor(
      data: data.baseAddress, bytes: data.count, dims: shape.baseAddress, rank: 2,
      dtype: Int32(MODELC_F32), memory: Int32(MODELC_HOST))
    return modelc_run(session, 0, &input, &output)
  }
}
guard status == 0 else { fatalError(String(cString: modelc_error(session))) }

// The output's memory is the session's, until its next call.
for value in UnsafeBufferPointer(start: output.data.assumingMemoryBound(to: Float.self), count: output.bytes / 4) {
  print(value)
}
modelc_destroy(session)
