! A service on a Fortran array. Its shape is given last dimension first, so it is dense as it is.
!
!   gfortran fortran_array.f90 $(pkg-config --libs jitsvc) && ./a.out
program fortran_array
    use, intrinsic :: iso_c_binding
    implicit none

    integer(c_int), parameter :: jitsvc_f32 = 7, jitsvc_rgb = 1

    type, bind(c) :: jitsvc_error
        integer(c_int) :: status
        character(kind=c_char) :: message(4092)
    end type
    type, bind(c) :: jitsvc_buffer
        integer(c_size_t) :: size = 0
        type(c_ptr) :: data = c_null_ptr
        integer(c_int) :: type = 0, pixels = 0, memory = 0, rank = 0
        integer(c_int64_t) :: shape(8) = 0, strides_bytes(8) = 0
    end type
    type, bind(c) :: jitsvc_job
        integer(c_size_t) :: size = 0
        type(c_ptr) :: inputs = c_null_ptr
        integer(c_size_t) :: input_count = 0
        type(c_ptr) :: outputs = c_null_ptr
        integer(c_size_t) :: output_count = 0
        integer(c_int) :: device = 0
        type(c_ptr) :: stream = c_null_ptr
    end type

    interface
        integer(c_int) function jitsvc_runtime_open(options, runtime, err) bind(c)
            import
            type(c_ptr), value :: options
            type(c_ptr) :: runtime
            type(jitsvc_error) :: err
        end function
        integer(c_int) function jitsvc_service_run(runtime, step, job, err) bind(c)
            import
            type(c_ptr), value :: runtime
            character(kind=c_char) :: step(*)
            type(jitsvc_job) :: job
            type(jitsvc_error) :: err
        end function
        subroutine jitsvc_runtime_close(runtime) bind(c)
            import
            type(c_ptr), value :: runtime
        end subroutine
    end interface

    real(c_float), target :: field(3, 2) = reshape([1, 2, 3, 4, 5, 6], [3, 2])
    type(jitsvc_buffer), target :: image
    type(jitsvc_job) :: job
    type(jitsvc_error) :: err
    type(c_ptr) :: runtime

    image = jitsvc_buffer(c_sizeof(image), c_loc(field), jitsvc_f32, jitsvc_rgb, rank=2)
    image%shape(1:2) = [size(field, 2), size(field, 1)]
    job = jitsvc_job(c_sizeof(job), c_loc(image), 1, c_loc(image), 1)

    call check(jitsvc_runtime_open(c_null_ptr, runtime, err))
    call check(jitsvc_service_run(runtime, "dim:factor=0.5" // c_null_char, job, err))
    call jitsvc_runtime_close(runtime)
    print "(6f5.1)", field

contains

    subroutine check(status)
        integer(c_int), intent(in) :: status
        if (status == 0) return
        print *, err%message(:findloc(err%message, c_null_char, 1) - 1)
        error stop
    end subroutine

end program
