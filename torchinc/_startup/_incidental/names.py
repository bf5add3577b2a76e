"""What each of thinc's modules imports, and so happens to offer. A test compares it with thinc."""

BY_MODULE = """
backends: Any Callable ContextVar Dict Optional Type assert_pytorch_installed
    assert_tensorflow_installed cast cblas contextlib cupy cupy_pytorch_allocator
    cupy_tensorflow_allocator get_torch_default_device is_cupy_array linalg registry require_cpu
    threading
backends.cupy_ops: DeviceTypes NumpyOps Ops cublas cupy cupyx is_cupy_array is_mxnet_gpu_array
    is_tensorflow_gpu_array is_torch_cuda_array mxnet2xp numpy registry tensorflow2xp torch2xp
backends.mps_ops: NumpyOps Ops TYPE_CHECKING numpy registry
backends.numpy_ops: ArrayXd DTypes DeviceTypes Ops Optional Shape Sized copy_array get_array_module
    numpy registry
backends.ops: Any Array1d Array2d Array3d Array4d ArrayXd Batchable CBlas DTypes DTypesFloat
    DTypesInt DeviceTypes Floats1d Floats2d Floats3d Floats4d FloatsXd FloatsXdT Generator Ints1d
    Ints2d Ints3d Ints4d IntsXd Iterator List List2d ListXd Optional Padded Sequence Shape
    SizedGenerator Tuple Type TypeVar Union Xp cast get_array_module is_xp_array itertools math
    numpy overload to_numpy
compat: Version warnings
config: Decorator catalogue confection
extra: search
initializers: Callable FloatsXd Ops Shape cast numpy partial registry
layers.add: Any ArrayXd Callable Dict Model Optional Tuple TypeVar XY_XY_OutT get_width registry
layers.array_getitem: ArrayXd FloatsXd IntsXd Model Sequence Tuple TypeVar Union
layers.bidirectional: Callable Model Ops Optional Padded Tuple cast registry
layers.cauchysimilarity: Callable Floats1d Floats2d Model Optional Tuple cast get_width registry
layers.chain: Any Callable Dict List Model Optional Tuple TypeVar XY_YZ_OutT cast get_width registry
layers.clipped_linear: Callable Dropout Floats1d Floats2d LayerNorm Model Optional Tuple cast chain
    get_width glorot_uniform_init partial registry zero_init
layers.clone: List Model TypeVar cast chain noop registry
layers.concatenate: Any Array2d Callable Dict List Model NumpyOps Optional Ragged Sequence Tuple
    TypeVar Union XY_XY_OutT cast get_width noop registry
layers.dish: Callable Dropout Floats1d Floats2d LayerNorm Model Optional Tuple cast chain get_width
    he_normal_init partial registry zero_init
layers.dropout: ArrayXd Callable List Model Padded Ragged Sequence Tuple TypeVar Union cast registry
layers.embed: Callable Dict Floats1d Floats2d Ints1d Ints2d Model Optional Tuple TypeVar Union cast
    chain get_width ints_getitem partial registry uniform_init
layers.expand_window: Callable Floats2d Model Ragged Tuple TypeVar Union cast registry
layers.gelu: Callable Dropout Floats1d Floats2d LayerNorm Model Optional Tuple cast chain get_width
    he_normal_init partial registry zero_init
layers.hard_swish: Callable Dropout Floats1d Floats2d LayerNorm Model Optional Tuple cast chain
    get_width he_normal_init partial registry zero_init
layers.hard_swish_mobilenet: Callable Dropout Floats1d Floats2d LayerNorm Model Optional Tuple cast
    chain get_width he_normal_init partial registry zero_init
layers.hashembed: Any Callable Dict Floats1d Floats2d Ints1d Ints2d Model Optional Tuple TypeVar
    Union cast chain ints_getitem partial registry uniform_init
layers.layernorm: Callable Floats2d Model Ops Optional Tuple cast get_width registry
layers.linear: Callable Floats1d Floats2d Model Optional Tuple cast get_width glorot_uniform_init
    partial registry zero_init
layers.list2array: Array2d Callable List Model NumpyOps Tuple TypeVar registry
layers.list2padded: Callable List2d Model Padded Tuple TypeVar cast registry
layers.list2ragged: ArrayXd Callable List ListXd Model Ragged Tuple TypeVar cast registry
layers.logistic: Callable Floats2d Model Tuple registry
layers.lstm: Callable Floats1d Floats2d Floats4d Model Ops Optional Padded Ragged Tuple cast
    get_width glorot_uniform_init noop partial registry zero_init
layers.map_list: Callable List Model Optional Tuple TypeVar
layers.maxout: Callable Dropout Floats2d LayerNorm Model Optional Tuple cast chain get_width
    glorot_uniform_init partial registry zero_init
layers.mish: Callable Dropout Floats1d Floats2d LayerNorm Model Optional Tuple cast chain get_width
    glorot_uniform_init partial registry zero_init
layers.multisoftmax: Callable Floats1d Floats2d Model Optional Tuple cast get_width registry
layers.mxnetwrapper: Any ArgsKwargs Callable MXNetShim Model Optional Tuple Type convert_recursive
    is_mxnet_array is_xp_array mxnet2xp registry xp2mxnet
layers.noop: Callable Model Tuple TypeVar registry
layers.padded2list: Callable List2d Model Padded Tuple TypeVar cast registry
layers.parametricattention: Callable Model Optional Ragged Tuple get_width registry
layers.parametricattention_v2: Callable Floats2d Model Optional Ragged Tuple cast get_width noop
    registry
layers.premap_ids: Callable Dict Ints1d Ints2d Mapping Model Optional Tuple Union cast numpy
    registry to_numpy
layers.pytorchwrapper: Any ArgsKwargs Callable Dict Floats3d Model Optional Padded PyTorchGradScaler
    PyTorchShim Tuple cast convert_recursive is_torch_array is_xp_array partial registry torch
    torch2xp xp2torch
layers.ragged2list: Callable ListXd Model Ragged Tuple TypeVar cast registry
layers.reduce_first: ArrayInfo Callable Floats2d Model Ragged Tuple cast registry
layers.reduce_last: ArrayInfo Callable Floats2d Model Ragged Tuple cast registry
layers.reduce_max: ArrayInfo Callable Floats2d Model Ragged Tuple cast registry
layers.reduce_mean: ArrayInfo Callable Floats2d Model Ragged Tuple cast registry
layers.reduce_sum: ArrayInfo Callable Floats2d Model Ragged Tuple cast registry
layers.relu: Callable Dropout Floats1d Floats2d LayerNorm Model Optional Tuple cast chain get_width
    glorot_uniform_init partial registry zero_init
layers.remap_ids: Any Callable DTypes Dict Hashable Ints1d Ints2d Model Optional Sequence Tuple
    Union cast is_xp_array registry to_numpy
layers.residual: Callable Floats1d Floats2d Floats3d Floats4d FloatsXd List Model Optional Padded
    Ragged Tuple TypeVar registry
layers.resizable: Callable Floats2d Model Optional TypeVar registry
layers.siamese: ArrayXd Callable Model Optional Tuple TypeVar get_width registry
layers.sigmoid: Callable Floats1d Floats2d Model Optional Tuple cast get_width partial registry
    zero_init
layers.sigmoid_activation: Callable FloatsXdT Model Tuple TypeVar cast registry
layers.softmax: ArrayInfo Callable Floats1d Floats2d Model Optional Tuple cast get_width partial
    registry zero_init
layers.softmax_activation: Callable Floats2d Model Tuple registry
layers.sparselinear: ArrayXd Callable CupyOps Model NumpyOps Optional Tuple get_array_module
    get_width is_cupy_array is_numpy_array registry
layers.strings2arrays: Callable Ints2d List Model Sequence Tuple c_uint64 hash_unicode registry
layers.swish: Callable Dropout Floats1d Floats2d LayerNorm Model Optional Tuple cast chain get_width
    he_normal_init partial registry zero_init
layers.tensorflowwrapper: Any ArgsKwargs ArrayXd Callable Dict Model Optional TensorFlowShim Tuple
    Type TypeVar assert_tensorflow_installed convert_recursive is_tensorflow_array is_xp_array
    keras_model_fns maybe_handshake_model srsly tensorflow2xp tf xp2tensorflow
layers.torchscriptwrapper: Any Callable Model Optional PyTorchGradScaler PyTorchShim TorchScriptShim
    convert_pytorch_default_inputs convert_pytorch_default_outputs forward torch
layers.tuplify: Any Model Optional Tuple TypeVar registry
layers.uniqued: Callable Floats2d Ints2d Model Optional Tuple numpy registry
layers.with_array: Array3d ArrayXd Callable ListXd Model NumpyOps Optional Padded Ragged Tuple
    TypeVar Union cast registry
layers.with_array2d: Array2d Callable Floats2d List List2d Model NumpyOps Optional Padded Ragged
    Tuple TypeVar Union cast registry
layers.with_cpu: Any Callable Model Ops Tuple numpy registry
layers.with_debug: Any Callable Model Optional Tuple TypeVar
layers.with_flatten: Any ArrayXd Callable List ListXd Model Optional Sequence Tuple TypeVar cast
    registry
layers.with_flatten_v2: Any Callable List Model Optional Sequence Tuple TypeVar cast registry
layers.with_getitem: Any Callable Model Optional Tuple registry
layers.with_list: Array2d Callable Floats2d Ints2d List List2d Model Optional Padded Ragged Tuple
    TypeVar Union cast registry
layers.with_nvtx_range: Any Callable Model Optional Tuple TypeVar use_nvtx_range
layers.with_padded: Array2d Callable Floats3d Ints1d List List2d Model Optional Padded Ragged Tuple
    TypeVar Union cast is_xp_array registry
layers.with_ragged: Array2d Callable Ints1d List List2d ListXd Model NumpyOps Optional Padded Ragged
    Tuple TypeVar Union cast registry
layers.with_reshape: Array2d Array3d Callable List Model Optional Tuple TypeVar cast registry
layers.with_signpost_interval: Any Callable Model Optional Tuple TypeVar has_os_signpost os_signpost
loss: Any Dict Floats2d Generic Ints1d List Optional Sequence Tuple TypeVar Union abstractmethod
    cast get_array_module registry to_categorical
model: Any Callable ContextVar CupyOps DATA_VALIDATION Dict FloatsXd Generic Iterable Iterator List
    NumpyOps Ops Optimizer Optional ParamServer Path Sequence Set Shim Tuple TypeVar Union cast
    contextlib convert_recursive copy functools get_current_ops is_xp_array partial srsly threading
    validate_fwd_input_output
mypy: CallExpr CallableType CheckerPluginInterface Decorator Dict ErrorCode Errors Expression
    FuncDef FunctionContext Instance List MypyFile NameExpr Options Plugin Type TypeChecker
    TypeVarType is_subtype itertools
optimizers: Dict FloatsXd Generator List Optional Tuple Union cast defaultdict get_array_ops math
    registry
schedules: Iterable numpy registry
shims.mxnet: Any ArgsKwargs FloatsXd Optimizer Shim cast convert_recursive copy get_array_module
    make_tempfile mx mxnet2xp srsly xp2mxnet
shims.pytorch: Any ArgsKwargs BytesIO Callable CupyOps Dict FloatsXd Optimizer Optional
    PyTorchGradScaler Shim cast context_pools contextlib convert_recursive get_current_ops
    get_torch_default_device iterate_recursive itertools set_gpu_allocator srsly torch torch2xp
    xp2torch
shims.pytorch_grad_scaler: Dict Iterable List Union cast has_torch_amp is_torch_array torch
shims.shim: Any Callable Dict Optional Path Tuple Union contextlib copy threading
shims.tensorflow: Any ArgsKwargs ArrayXd BytesIO Dict List Ops Optimizer Optional Shim catalogue
    contextlib copy cupy get_array_module get_current_ops h5py numpy tf
shims.torchscript: Any BytesIO Optional PyTorchGradScaler PyTorchShim get_torch_default_device srsly
    torch
types: Any Callable Container Dict Generic Iterable Iterator List Literal Optional Protocol Sequence
    Sized Tuple TypeVar Union abstractmethod cast cupy dataclass has_cupy numpy overload sys
util: Any ArgsKwargs ArrayXd Callable ContextVar Dict FloatsXd IntsXd List Mapping Optional Padded
    Ragged Schema Sequence TYPE_CHECKING Tuple TypeVar Union ValidationError Version cast contextlib
    cupy cupy_from_dlpack dataclass functools has_cupy_gpu has_gpu has_mxnet has_tensorflow
    has_torch_cuda_gpu has_torch_mps inspect mx numpy os platform random tempfile tf threading torch
    types validate_type
"""
