examples = {}
foreach name : ['audio', 'conversations', 'digits', 'find_and_read', 'frame_loop', 'host_ops', 'server', 'train_digits']
  examples += {name: executable(name, name + '.c', c_args: strict_args, dependencies: [sennet_dep, libuv, libm])}
endforeach
