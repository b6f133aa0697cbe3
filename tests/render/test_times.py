from records import CPU, CUDA
from render.sketches import gpu_run, node, record_of

from placement.render.times import Time, borrowed_times, measured_times


def test_a_node_alone_in_its_kernel_has_its_own_time():
    assert measured_times(gpu_run()).nodes["atan"] == Time(300, shared=False, launch_only=False)


def test_a_kernels_time_is_never_divided_among_its_nodes():
    nodes = measured_times(gpu_run()).nodes
    assert nodes["conv"] == nodes["relu"] == Time(400, shared=True, launch_only=False)
    assert nodes["mul"] == nodes["add"] == Time(20, shared=True, launch_only=True)
    assert "bias" not in nodes


def test_a_copy_booked_to_cuda_is_not_a_launch():
    record = gpu_run()
    record.kernels[-1].provider = CUDA
    kernels = measured_times(record).kernels
    assert kernels["ktanh"].launch_only
    assert not kernels["up"].launch_only


def test_a_plan_borrows_only_for_what_it_leaves_on_cpu():
    measured = record_of(
        [
            node("a", "Atan", "x", CPU),
            node("b", "Conv", "a", CPU, fate="fused", kernel="bc"),
            node("c", "Relu", "b", CPU, fate="fused", kernel="bc"),
            node("d", "Conv", "c", CPU, fate="fused", kernel="de"),
            node("e", "Relu", "d", CPU, fate="fused", kernel="de"),
            node("f", "Tanh", "e", CPU),
        ],
        times={"ka": 1, "bc": 20, "de": 300, "kf": 4000},
    )
    plan = record_of(
        [
            node("a", "Atan", "x", CPU),
            node("b", "Conv", "a", CPU),
            node("c", "Relu", "b", CUDA),
            node("d", "Conv", "c", CPU, fate="fused", kernel="both"),
            node("e", "Relu", "d", CPU, fate="fused", kernel="both"),
            node("f", "Tanh", "e", CUDA),
        ]
    )
    times = borrowed_times(plan, measured)
    seen = {id: (time.us, time.shared) for id, time in (times.nodes | times.kernels).items()}
    assert seen == {
        "a": (1, False),
        "b": (20, True),
        "d": (300, True),
        "e": (300, True),
        "ka": (1, False),
        "kb": (20, True),
        "both": (300, False),
    }


def test_a_plan_does_not_borrow_a_gpus_time_for_a_cpu_node():
    measured = record_of([node("a", "Atan", "x", CUDA)], times={"ka": 5})
    assert borrowed_times(record_of([node("a", "Atan", "x", CPU)]), measured).nodes == {}
