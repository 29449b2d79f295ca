// Graph operators, by family. Each case returns the nodes whose values are compared.
'use strict';

const each = (ops, apply) => ops.split(' ').map(apply);
const outputs = (node, count) => Array.from({length: count}, (_, i) => `${node}:${i}`);
const size = (g, x, axis) =>
  g.StridedSlice(g.Shape(x), [axis], [axis + 1], [1], {shrink_axis_mask: 1});
const slide = (padding, [down, across] = [1, 1], more = {}) => ({
  padding,
  strides: [1, down, across, 1],
  dilations: [1, 1, 1, 1],
  ...more,
});
const fusing = (ops, count) => ({fused_ops: ops, num_args: count});
const CORNERS = [{}, {align_corners: true}, {half_pixel_centers: true}];

const elementwise = {
  'functions of one variable': g => {
    const x = g.input([-2, 6], {low: -0.95, high: 0.95});
    const ops =
      'Abs Acos Asin Asinh Atan Atanh Cos Cosh Elu Erf Exp Expm1 Log1p Neg Reciprocal ' +
      'Relu Selu Sigmoid Sign Sin Sinh Softplus Square Tan Tanh';
    return each(ops, op => g[op](x));
  },
  'functions of positive numbers': g => {
    const x = g.input([7], {low: 1, high: 9});
    return each('Acosh Log Relu6 Rsqrt Sqrt', op => g[op](x));
  },
  'near zero': g => {
    const x = g.input([8], {low: -1e-6, high: 1e-6});
    return each('Expm1 Log1p', op => g.Mul(g[op](x), g.real(1e6)));
  },
  'rounding': g => {
    const x = g.given([-2.5, -1.5, -0.2, 0, 0.5, 1.5, 2.7]);
    return [
      ...each('Ceil Floor Round', op => g[op](x)),
      ...each('DT_INT32 DT_BOOL', DstT => g.Cast(x, {DstT})),
    ];
  },
  'not finite': g => {
    const x = g.given([NaN, Infinity, -Infinity, 0, 3e38]);
    return each('IsNan IsInf IsFinite', op => g[op](x));
  },
  'real arithmetic': g => {
    const [x, y] = [g.input([-2, 3, 4], {low: -5, high: 5}), g.weight([3, 1], {low: -2, high: 2})];
    const ops =
      'Add AddV2 Sub Mul Div RealDiv FloorDiv Mod FloorMod Maximum Minimum SquaredDifference Atan2 Prelu';
    return [
      ...each(ops, op => g[op](x, y)),
      g.Pow(g.Abs(x), y),
      g.AddN(x, x, x),
      g.BiasAdd(x, g.weight([4])),
    ];
  },
  'integer arithmetic': g => {
    const [x, y] = [
      g.given([-7, 7, -7, 7, 6, -6, 0], 'int32'),
      g.given([2, 2, -2, -2, 3, 3, -5], 'int32'),
    ];
    const binary = each('Add Mul Div FloorDiv FloorMod Maximum Minimum', op => g[op](x, y));
    return [
      ...binary,
      g.FloorDiv(x, 4),
      g.Pow(x, 3),
      g.Mul(x, g.real(0.5)),
      ...each('Abs Neg Square', op => g[op](x)),
    ];
  },
  'zero divisors and axes': g => {
    const [x, y] = [g.given([1, 0, -2, 0, 0, 3]), g.given([0, 0, 0, -1, 2, -4])];
    return [g.DivNoNan(x, y), g.Atan2(x, y)];
  },
  'limits and slopes': g => {
    const x = g.input([-3, 4]);
    const clips = [
      g.ClipByValue(x, g.real(-0.3), g.real(0.4)),
      g.ClipByValue(x, g.given(-0.5), g.given(0.1)),
    ];
    return [...clips, g.LeakyRelu(x), g.LeakyRelu(x, {alpha: 0.3})];
  },
  'comparisons and logic': g => {
    const [x, y] = [g.ints([-3, 4], 0, 3), g.ints([4], 0, 3)];
    const truth = g.input([-3, 4], {dtype: 'bool', low: 0, high: 2});
    return [
      ...each('Equal NotEqual Greater GreaterEqual Less LessEqual', op => g[op](x, y)),
      ...each('LogicalAnd LogicalOr', op => g[op](truth, g.Less(x, y))),
      g.LogicalNot(truth),
      g.Select(truth, x, g.Neg(x)),
      g.SelectV2(truth, y, 9),
      g.Cast(truth, {DstT: 'DT_FLOAT'}),
    ];
  },
};

const convolution = {
  'Conv2D': g => {
    const [x, k] = [g.input([-2, -6, -7, 2]), g.weight([3, 2, 2, 3])];
    const explicit = slide('EXPLICIT', [2, 1], {explicit_paddings: [0, 0, 1, 2, 0, 1, 0, 0]});
    const dilated = slide('SAME', [1, 1], {dilations: [1, 2, 3, 1]});
    return [
      slide('SAME', [2, 2]),
      slide('SAME', [3, 2]),
      slide('VALID', [2, 3]),
      explicit,
      dilated,
    ].map(a => g.Conv2D(x, k, a));
  },
  'channels first': g => {
    const attributes = slide('SAME', [1, 1], {data_format: 'NCHW'});
    return g.Conv2D(g.input([-1, 2, 4, 5]), g.weight([3, 3, 2, 3]), attributes);
  },
  'fused': g => {
    const [x, k, bias] = [
      g.input([-1, -4, -5, 2], {low: -9, high: 9}),
      g.weight([2, 2, 2, 2]),
      g.weight([2]),
    ];
    return [
      ...each('Relu Relu6 Elu Sigmoid LeakyRelu', op =>
        g._FusedConv2D(x, k, bias, slide('SAME', [1, 1], fusing(['BiasAdd', op], 1))),
      ),
      g._FusedConv2D(
        x,
        k,
        bias,
        g.weight([1, 1, 2]),
        slide('VALID', [1, 1], fusing(['BiasAdd', 'Prelu'], 2)),
      ),
      g._FusedConv2D(x, k, slide('VALID', [1, 1], fusing(['NoOp', 'Relu'], 0))),
      g.FusedDepthwiseConv2dNative(
        x,
        k,
        g.weight([4]),
        slide('SAME', [2, 2], fusing(['BiasAdd', 'Relu6'], 1)),
      ),
    ];
  },
  'depthwise': g => {
    const [x, k] = [g.input([-1, -5, -6, 3]), g.weight([3, 3, 3, 2])];
    return [
      g.DepthwiseConv2dNative(x, k, slide('SAME', [2, 2])),
      g.DepthwiseConv2d(x, k, slide('VALID', [1, 1], {dilations: [1, 2, 2, 1]})),
    ];
  },
  'transposed': g => {
    const [x, k] = [g.input([-1, -3, -2, 2]), g.weight([3, 4, 1, 2])];
    const doubled = g.Pack(size(g, x, 0), g.Mul(size(g, x, 1), 2), g.Mul(size(g, x, 2), 2), 1);
    return [
      g.Conv2DBackpropInput(doubled, k, x, slide('SAME', [2, 2])),
      g.Conv2DBackpropInput([1, 5, 4, 1], k, x, slide('SAME', [2, 3])),
      g.Conv2DBackpropInput([1, 8, 6, 1], k, x, slide('VALID', [2, 2])),
      g.Conv2DBackpropInput(doubled, g.weight([1, 1, 1, 2]), x, slide('SAME', [2, 2])),
    ];
  },
  'dilated by blocks': g => {
    const [x, k] = [g.input([-2, -5, -4, 2]), g.weight([3, 2, 2, 2])];
    const batched = g.SpaceToBatchND(
      x,
      [2, 3],
      [
        [2, 3],
        [1, 4],
      ],
    );
    const convolved = [
      g._FusedConv2D(
        batched,
        k,
        g.weight([2]),
        slide('VALID', [1, 1], fusing(['BiasAdd', 'Relu'], 1)),
      ),
      g.DepthwiseConv2dNative(batched, k, slide('VALID')),
    ];
    return convolved.map(y =>
      g.BatchToSpaceND(
        y,
        [2, 3],
        [
          [0, 1],
          [0, 2],
        ],
      ),
    );
  },
  'blocks that are no dilation': g => {
    const [batched, k] = [
      g.SpaceToBatchND(
        g.input([-1, -6, -4, 1]),
        [2, 2],
        [
          [0, 0],
          [0, 0],
        ],
      ),
      g.weight([2, 2, 1, 1]),
    ];
    return [
      g.BatchToSpaceND(
        g.Conv2D(batched, k, slide('SAME')),
        [2, 2],
        [
          [0, 0],
          [0, 0],
        ],
      ),
      g.BatchToSpaceND(
        g.Conv2D(batched, k, slide('VALID')),
        [4, 1],
        [
          [0, 0],
          [0, 0],
        ],
      ),
      g.BatchToSpaceND(
        g.Conv2D(batched, k, slide('VALID')),
        [2, 2],
        [
          [1, 0],
          [0, 0],
        ],
      ),
    ];
  },
  'Conv1D': g => g.Conv1D(g.input([-2, -8, 2]), g.weight([3, 2, 3]), {stride: 2, padding: 'SAME'}),
  'Conv3D': g => {
    const [x, k] = [g.input([-1, -4, -5, -4, 2]), g.weight([2, 3, 3, 2, 2])];
    const moves = [
      ['SAME', [1, 2, 2, 1, 1], [1, 1, 1, 1, 1]],
      ['VALID', [1, 1, 1, 1, 1], [1, 2, 1, 1, 1]],
    ];
    return moves.map(([padding, strides, dilations]) =>
      g.Conv3D(x, k, {padding, strides, dilations, data_format: 'NDHWC'}),
    );
  },
  'pooling': g => {
    const x = g.input([-2, -5, -6, 2]);
    const windows = [
      slide('SAME', [2, 2], {ksize: [1, 3, 3, 1]}),
      slide('SAME', [2, 2], {ksize: [1, 2, 2, 1]}),
      slide('VALID', [1, 2], {ksize: [1, 2, 3, 1]}),
    ];
    return windows.flatMap(a => [g.MaxPool(x, a), g.AvgPool(x, a)]);
  },
  '3-D pooling': g => {
    const x = g.input([-2, -3, -4, -5, 2]);
    return ['SAME', 'VALID'].flatMap(padding =>
      each('MaxPool3D AvgPool3D', op =>
        g[op](x, {padding, ksize: [1, 2, 3, 2, 1], strides: [1, 2, 1, 2, 1]}),
      ),
    );
  },
  '3-D windows whose strides are larger': g => {
    const x = g.input([-1, -4, 6, 4, 1]);
    const moves = {padding: 'SAME', strides: [1, 2, 3, 4, 1]};
    const dilations = [1, 1, 1, 1, 1];
    return [
      g.Conv3D(x, g.weight([1, 1, 2, 1, 2]), {...moves, dilations, data_format: 'NDHWC'}),
      g.MaxPool3D(x, {...moves, ksize: [1, 1, 2, 1, 1]}),
    ];
  },
  'MaxPoolWithArgmax': g => {
    const x = g.input([-2, -5, -4, 2]);
    return [true, false].flatMap(include_batch_in_index =>
      outputs(
        g.MaxPoolWithArgmax(
          x,
          slide('SAME', [2, 2], {ksize: [1, 3, 2, 1], include_batch_in_index}),
        ),
        2,
      ),
    );
  },
  'Dilation2D': g => {
    const [x, k] = [g.input([-1, -5, -6, 2]), g.weight([2, 3, 2])];
    return [
      slide('SAME', [2, 2], {rates: [1, 1, 1, 1]}),
      slide('VALID', [1, 1], {rates: [1, 2, 2, 1]}),
    ].map(a => g.Dilation2D(x, k, a));
  },
};

const creation = {
  'sizes': g => {
    const x = g.input([-2, -3, 4]);
    return [
      g.Shape(x),
      g.Size(x),
      g.Rank(x),
      g.Cast(g.ShapeN(x, x) + ':1', {DstT: 'DT_INT32'}),
      g.BroadcastArgs(g.Shape(x), [5, 1, 1, 4]),
    ];
  },
  'fills': g => {
    const x = g.input([-2, 3]);
    return [
      g.Fill(g.Shape(x), g.given(2.5), {T: 'DT_FLOAT'}),
      g.Fill(g.given([2, 2], 'int32'), 7, {T: 'DT_INT32'}),
      g.OnesLike(x),
      g.ZerosLike(x),
      g.Ones(g.Shape(x), {T: 'DT_FLOAT'}),
      g.Zeros(g.Shape(x), {T: 'DT_INT32'}),
    ];
  },
  'ranges': g => {
    const [n, integer] = [size(g, g.input([-5]), 0), {Tidx: 'DT_INT32'}];
    return [
      g.Range(0, n, 1, integer),
      g.Range(2, n, 1, integer),
      g.Range(n, -3, -3, integer),
      g.Range(1, g.given(8, 'int32'), 2, integer),
      g.Range(g.real(0.5), g.given(2), g.real(0.4), {Tidx: 'DT_FLOAT'}),
      g.LinSpace(g.given(-1), g.real(2), n),
    ];
  },
  'OneHot': g =>
    g.OneHot(
      g.given(
        [
          [0, 3],
          [-1, 2],
        ],
        'int32',
      ),
      4,
      g.real(5),
      g.real(-1),
      {T: 'DT_FLOAT'},
    ),
};

const movement = {
  'passing on': g => {
    const x = g.input([-2]);
    return [
      ...each('Snapshot StopGradient FakeQuantWithMinMaxVars', op => g[op](x)),
      g.IdentityN(g.Neg(x), x) + ':1',
      g.EnsureShape(x, [2]),
    ];
  },
  'reshaping': g => {
    const x = g.input([-2, -3, 1, 4]);
    return [
      g.Reshape(x, [-1, 2]),
      g.Reshape(x, g.Pack(size(g, x, 1), -1)),
      g.Reshape(x, g.given([4, -1], 'int32')),
      g.Reshape(
        x,
        g.ConcatV2(g.Slice(g.Shape(x), [0], [0]), g.Prod(g.Shape(x), [0], {keep_dims: true}), 0),
      ),
      g.Squeeze(x, {squeeze_dims: [-2]}),
      g.ExpandDims(x, -1),
      g.Transpose(x, [3, 0, 2, 1]),
    ];
  },
  'joining and repeating': g => {
    const [x, y] = [g.input([-2, 3]), g.input([-2, 3])];
    return [
      g.ConcatV2(x, y, x, -1, {N: 3}),
      g.Concat(0, x, y),
      g.Pack(x, y, {axis: 1}),
      g.Tile(x, [2, 3]),
      g.Tile(x, g.Shape(y)),
      g.Tile(x, g.given([1, 2], 'int32')),
      g.BroadcastTo(x, g.ConcatV2([2], g.Shape(x), 0)),
      g.ReverseV2(x, [-1]),
      g.Reverse(x, g.truth([true, false])),
    ];
  },
  'padding': g => {
    const [x, widths] = [
      g.input([-3, -4]),
      [
        [1, 2],
        [2, 0],
      ],
    ];
    const computed = g.given(widths, 'int32');
    return [widths, computed].flatMap(w => [
      g.Pad(x, w),
      g.PadV2(x, w, g.real(7)),
      ...each('REFLECT SYMMETRIC', mode => g.MirrorPad(x, w, {mode})),
    ]);
  },
  'blocks': g => {
    const x = g.input([-1, -3, -4, 4]);
    const batched = g.SpaceToBatchND(
      x,
      [2, 3],
      [
        [1, 0],
        [1, 1],
      ],
    );
    return [
      batched,
      g.BatchToSpaceND(
        batched,
        [2, 3],
        [
          [0, 1],
          [2, 0],
        ],
      ),
      g.DepthToSpace(x, {block_size: 2, data_format: 'NHWC'}),
    ];
  },
};

const slicing = {
  'Slice': g => {
    const x = g.input([-4, -5]);
    const given = data => g.given(data, 'int32');
    return [
      g.Slice(x, [1, 2], [2, -1]),
      g.Slice(x, given([1, 2]), [2, 2]),
      g.Slice(x, given([1, 0]), given([-1, 3])),
      g.Slice(x, [0, 1], g.Sub(g.Shape(x), 2)),
    ];
  },
  'StridedSlice': g => {
    const x = g.input([-3, -4, -5]);
    return [
      g.StridedSlice(x, [1, 0, -4], [9, -1, 4], [1, 2, 2]),
      g.StridedSlice(x, [0, 3, 0], [0, 0, 0], [-1, -2, -2], {begin_mask: 5, end_mask: 5}),
      g.StridedSlice(x, [0, -1], [0, 0], [1, 1], {ellipsis_mask: 1, shrink_axis_mask: 2}),
      g.StridedSlice(x, [1, 0, 0, 0], [2, 0, 2, 0], [1, 1, 1, 1], {
        shrink_axis_mask: 1,
        new_axis_mask: 10,
      }),
      g.StridedSlice(x, [-1, 0], [0, 1], [1, 1], {end_mask: 1}),
      g.StridedSlice(x, [0], g.Pack(g.Neg(g.Sub(size(g, x, 0), 2))), [1]),
      g.StridedSlice(x, g.given([1, -3], 'int32'), g.given([2, 9], 'int32'), [1, 1], {
        shrink_axis_mask: 1,
      }),
    ];
  },
  'splitting': g => {
    const x = g.input([-2, -6]);
    return [
      ...outputs(g.Split(1, x, {num_split: 3}), 3),
      ...outputs(g.SplitV(x, [1, -1, 2], -1), 3),
      ...outputs(g.Unpack(x, {axis: 0, num: 2}), 2),
    ];
  },
  'gathering': g => {
    const [x, indices] = [g.input([-2, 3, 4]), g.ints([-2, 2], 0, 2)];
    return [
      g.Gather(x, indices),
      g.GatherV2(x, indices, -1),
      g.GatherV2(x, 1, 1),
      g.GatherV2(x, indices, 2, {batch_dims: 1}),
      g.GatherNd(x, indices),
      g.Gather(g.Shape(x), [2, 0]),
    ];
  },
  'scattering': g => {
    const [places, values] = [
      g.given(
        [
          [0, 1],
          [2, 0],
          [1, 1],
        ],
        'int32',
      ),
      g.input([3]),
    ];
    return [
      g.ScatterNd(g.given([[1], [0], [1]], 'int32'), g.input([3, 2]), [3, 2]),
      g.TensorScatterUpdate(g.input([-3, 2]), places, values),
      g.SparseToDense(places, [3, 2], values, g.real(9)),
      g.SparseToDense(g.given([3, 0], 'int32'), [5], g.real(1), g.real(0)),
    ];
  },
};

const reduction = {
  'reductions': g => {
    const [x, n] = [g.input([-2, -3, 4]), g.ints([-2, 3], -3, 4)];
    return each('Max Min Sum Prod Mean', op => [
      g[op](x, [0, -1]),
      g[op](x, 1, {keep_dims: true}),
      g[op](n, [1]),
    ]).flat();
  },
  'norm and truth': g => {
    const x = g.input([-6, 2]);
    return [g.EuclideanNorm(x, [1]), ...each('All Any', op => g[op](g.Greater(x, g.real(0)), [1]))];
  },
  'positions': g => {
    const n = g.ints([-3, 6], 0, 3);
    return each('ArgMax ArgMin', op => [g[op](n, -1), g[op](g.input([4, -2]), 0)]).flat();
  },
  'scans': g => {
    const x = g.input([-2, 5], {low: 0.5, high: 2});
    return [{}, {exclusive: true}, {reverse: true}, {exclusive: true, reverse: true}].flatMap(a => [
      g.Cumsum(x, 1, a),
      g.Cumprod(x, 1, a),
    ]);
  },
  'counting': g => {
    const [flat, rows, none] = [g.ints([-9], 0, 6), g.ints([-2, 5], 0, 5), g.real([])];
    return [
      g.Bincount(flat, 4, none),
      g.Bincount(flat, 6, g.weight([9])),
      g.DenseBincount(rows, 4, g.weight([2, 5])),
      g.DenseBincount(rows, 4, none, {binary_output: true}),
    ];
  },
  'searching': g => {
    const [ordered, values] = [
      g.given([
        [0, 1, 1, 3],
        [2, 2, 5, 8],
      ]),
      g.given([
        [1, -1, 9],
        [2, 5, 6],
      ]),
    ];
    return each('LowerBound UpperBound', op => g[op](ordered, values));
  },
  'sets': g => {
    const x = g.ints([-9], 0, 5);
    return [
      g.Unique(x),
      g.UniqueV2(
        g.given([
          [2, 1, 2],
          [0, 3, 0],
        ]),
        [1],
      ),
      g.ListDiff(x, [1, 3]),
    ].flatMap(node => outputs(node, 2));
  },
};

const matrices = {
  'products': g => {
    const [x, y, stack] = [g.input([-3, 3]), g.weight([3, 3]), g.input([-2, 3, 3])];
    return [
      g.MatMul(x, y),
      g.MatMul(x, y, {transpose_a: true, transpose_b: true}),
      g.BatchMatMul(stack, stack, {adj_y: true}),
      g.BatchMatMulV2(stack, y, {adj_x: true}),
      g._FusedMatMul(x, y, g.weight([3]), fusing(['BiasAdd', 'Relu'], 1)),
      g._FusedMatMul(x, y, g.weight([3]), g.weight([3]), fusing(['BiasAdd', 'Prelu'], 2)),
    ];
  },
  'Einsum': g => {
    const [x, y] = [g.input([-2, -3, 2, 4]), g.weight([2, 4, 5])];
    return [
      g.Einsum(x, y, {equation: 'abcd,cde->abe'}),
      g.Einsum(x, x, {equation: 'aecd,abcd->acbe'}),
      g.Einsum(x, {equation: 'abcd->db'}),
    ];
  },
  'MatrixBandPart': g => {
    const x = g.input([2, -3, -4]);
    // tfjs reads the lower limit in place of the upper one.
    return [0, 1, -1].map(limit => g.MatrixBandPart(x, limit, limit));
  },
  'normalisations': g => {
    const x = g.input([-2, -2, 3, 5], {low: -3, high: 3});
    const moments = [
      g.weight([5]),
      g.weight([5]),
      g.weight([5]),
      g.weight([5], {low: 0.1, high: 2}),
    ];
    return [
      ...each('FusedBatchNorm FusedBatchNormV2', op => g[op](x, ...moments)),
      g.FusedBatchNormV3(x, ...moments, {epsilon: 0.1}),
      g.LRN(x),
      g.LRN(x, {depth_radius: 1, bias: 2.5, alpha: 0.3, beta: 0.75}),
      g.Softmax(x),
      g.LogSoftmax(g.Mul(x, g.real(90))),
    ];
  },
};

const image = {
  'resizing to a size': g => {
    const x = g.input([-1, -4, -6, 2]);
    return each('ResizeBilinear ResizeNearestNeighbor', op =>
      CORNERS.flatMap(a => [g[op](x, [7, 5], a), g[op](x, [1, 12], a)]),
    ).flat();
  },
  'resizing by a factor': g => {
    const x = g.input([-1, -2, -3, 1]);
    const sizes = [g.Mul(g.Slice(g.Shape(x), [1], [2]), [3, 2]), g.given([5, 4], 'int32')];
    return each('ResizeBilinear ResizeNearestNeighbor', op =>
      CORNERS.flatMap(a => sizes.map(to => g[op](x, to, a))),
    ).flat();
  },
  'CropAndResize': g => {
    const x = g.input([-2, -5, -6, 2]);
    const boxes = g.input([-3, 4], {data: [0, 0, 1, 1, 0.9, 0.2, 0.1, 0.73, -0.3, 0.41, 0.6, 1.4]});
    const which = g.input([-3], {dtype: 'int32', data: [1, 0, 1]});
    return each('bilinear nearest', method =>
      [
        [4, 4],
        [1, 2],
      ].map(to => g.CropAndResize(x, boxes, which, to, {method, extrapolation_value: 2.5})),
    ).flat();
  },
  'ImageProjectiveTransformV3': g => {
    const [x, matrix] = [
      g.input([-1, -4, -5, 1]),
      g.given([[2.63, 0.41, -6.27, -0.57, 2.19, -2.13, 0.01, 0.02]]),
    ];
    return each('BILINEAR NEAREST', interpolation =>
      each('CONSTANT REFLECT WRAP NEAREST', fill_mode =>
        g.ImageProjectiveTransformV3(x, matrix, [5, 6], g.real(3), {interpolation, fill_mode}),
      ),
    ).flat();
  },
};

function candidates(g) {
  const corners = g.input([-16, 2], {low: 0, high: 1});
  return [
    g.ConcatV2(corners, g.Add(corners, g.real([0.7, 0.5])), 1),
    g.input([-16], {low: 0, high: 1}),
  ];
}

const detection = {
  'TopKV2': g => {
    const x = g.input([-2, -6]);
    return [
      g.TopKV2(x, 3),
      g.TopKV2(g.ints([8], 0, 3), 5),
      g.TopKV2(x, g.Minimum(size(g, x, 1), 9)),
    ].flatMap(node => outputs(node, 2));
  },
  'Where': g => {
    const x = g.input([-3, 4]);
    const [some, none] = [0, 5].map(limit => g.Where(g.Greater(x, g.real(limit))));
    return [some, g.GatherNd(x, some), g.Shape(none), g.Reshape(none, [-1])];
  },
  'suppression': g => {
    const [boxes, scores] = candidates(g);
    const [overlap, lowest] = [g.real(0.3), g.real(0.2)];
    return [
      g.NonMaxSuppressionV2(boxes, scores, 3, overlap),
      g.NonMaxSuppressionV3(boxes, scores, 10, overlap, lowest),
      g.NonMaxSuppressionV3(boxes, scores, 10, g.given(0), lowest),
      g.NonMaxSuppressionV3(boxes, scores, 10, overlap, g.real(2)),
      ...outputs(
        g.NonMaxSuppressionV4(boxes, scores, 12, overlap, lowest, {pad_to_max_output_size: true}),
        2,
      ),
      ...[0, 0.5].flatMap(sigma =>
        outputs(g.NonMaxSuppressionV5(boxes, scores, 9, g.real(0.6), lowest, g.real(sigma)), 2),
      ),
    ];
  },
  'an overlap equal to the threshold': g =>
    g.NonMaxSuppressionV3(
      g.given([
        [0, 0, 2, 2],
        [0, 0, 2, 1],
        [5, 5, 6, 6],
      ]),
      g.given([0.9, 0.8, 0.8]),
      3,
      g.real(0.5),
      g.real(0),
    ),
};

const spectral = {
  'complex numbers': g => {
    const z = g.Complex(g.input([-2, 3]), g.input([-2, 3]));
    const w = g.Reshape(g.Add(g.Mul(z, z), z), [-1]);
    return [g.ComplexAbs(z), g.Real(w), g.Imag(w)];
  },
  'transforms': g => {
    const x = g.input([-2, 8]);
    const [z, half] = [g.Complex(x, g.Square(x)), g.RFFT(x, [8])];
    const spectra = [g.FFT(z), g.IFFT(z), half, g.RFFT(g.input([-1, 2, 6]), [6])];
    return [...spectra.flatMap(y => [g.Real(y), g.Imag(y)]), g.IRFFT(half, [8])];
  },
};

module.exports = {
  elementwise,
  convolution,
  creation,
  movement,
  slicing,
  reduction,
  matrices,
  image,
  detection,
  spectral,
};
