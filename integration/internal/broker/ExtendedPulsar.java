import io.netty.channel.ChannelFactory;
import io.netty.channel.EventLoop;
import io.netty.channel.socket.DatagramChannel;
import io.netty.resolver.AddressResolver;
import io.netty.resolver.DefaultNameResolver;
import io.netty.resolver.InetSocketAddressResolver;
import io.netty.resolver.NameResolver;
import io.netty.resolver.dns.DnsAddressResolverGroup;
import io.netty.resolver.dns.DnsNameResolverBuilder;
import io.netty.resolver.dns.DnsServerAddressStreamProvider;
import java.io.File;
import java.io.FileInputStream;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.function.Supplier;
import org.apache.pulsar.PulsarStandaloneStarter;
import org.apache.pulsar.broker.PulsarService;
import org.apache.pulsar.broker.ServiceConfiguration;
import org.apache.pulsar.broker.authentication.AuthenticationService;
import org.apache.pulsar.client.impl.auth.AuthenticationDisabled;
import org.apache.pulsar.common.configuration.PulsarConfigurationLoader;
import org.apache.pulsar.proxy.server.ProxyConfiguration;
import org.apache.pulsar.proxy.server.ProxyService;
import org.apache.zookeeper.server.ServerCnxnFactory;
import org.apache.zookeeper.server.ZooKeeperServer;

/** A standalone Pulsar, a second broker that only redirects, and a proxy before the first. */
public class ExtendedPulsar {
    public static void main(String[] args) throws Exception {
        String[] ports = System.getProperty("ports").split(",");
        // Two brokers need sessions of their own, which the standalone's metadata store lacks.
        var data = new File(new File(args[1]).getParent(), "zookeeper");
        var zookeeper = ServerCnxnFactory.createFactory(new InetSocketAddress("127.0.0.1", 0), 100);
        zookeeper.startup(new ZooKeeperServer(data, data, 2000));
        var arguments = new ArrayList<>(List.of(args));
        arguments.addAll(List.of("--metadata-url", "zk:127.0.0.1:" + zookeeper.getLocalPort()));
        var standalone = new PulsarStandaloneStarter(arguments.toArray(String[]::new));
        standalone.start();
        ServiceConfiguration first = standalone.getConfig();

        ServiceConfiguration second = PulsarConfigurationLoader.create(new FileInputStream(args[1]), ServiceConfiguration.class);
        second.setMetadataStoreUrl(first.getMetadataStoreUrl());
        second.setConfigurationMetadataStoreUrl(first.getConfigurationMetadataStoreUrl());
        second.setBrokerServicePort(Optional.of(Integer.parseInt(ports[0])));
        second.setWebServicePort(Optional.of(Integer.parseInt(ports[1])));
        second.setAdvertisedListeners("direct:pulsar://127.0.0.1:" + ports[0]);
        second.setBindAddresses(null);
        var redirecting = new PulsarService(second);
        redirecting.start();
        // Two brokers in one process can disagree for good about which serves a topic, so this one is given none.
        redirecting.getLoadManager().get().disableBroker();

        var proxy = new ProxyConfiguration();
        proxy.setClusterName(first.getClusterName());
        proxy.setBindAddress("127.0.0.1");
        proxy.setAdvertisedAddress("127.0.0.1");
        proxy.setServicePort(Optional.of(Integer.parseInt(ports[2])));
        proxy.setBrokerServiceURL("pulsar://127.0.0.1:" + first.getBrokerServicePort().get());
        proxy.setBrokerProxyAllowedHostNames("127.0.0.1");
        proxy.setBrokerProxyAllowedTargetPorts("*");
        var resolvers = new Resolvers();
        new ProxyService(proxy, new AuthenticationService(first), AuthenticationDisabled.INSTANCE) {
            @Override
            public DnsAddressResolverGroup getDnsAddressResolverGroup() {
                return resolvers;
            }
        }.start();
    }

    /** The proxy is of Pulsar 4.0, and hands the client a resolver where that of 4.2 takes a supplier of one. */
    static class Resolver extends InetSocketAddressResolver implements Supplier<Resolver> {
        Resolver(EventLoop loop, NameResolver<InetAddress> names) {
            super(loop, names);
        }

        @Override
        public Resolver get() {
            return this;
        }
    }

    static class Resolvers extends DnsAddressResolverGroup {
        Resolvers() {
            super(new DnsNameResolverBuilder());
        }

        @Override
        protected NameResolver<InetAddress> newNameResolver(
                EventLoop loop, ChannelFactory<? extends DatagramChannel> channels, DnsServerAddressStreamProvider servers) {
            return new DefaultNameResolver(loop);
        }

        @Override
        protected AddressResolver<InetSocketAddress> newAddressResolver(EventLoop loop, NameResolver<InetAddress> names) {
            return new Resolver(loop, names);
        }
    }
}
